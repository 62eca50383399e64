/* The agent library exports what its public headers declare. */
WIREUP_PMI2_0 {
  global:
    extern "C++" {
      wireup::pmi::JobLeader::*;
      wireup::pmi::NodeAgent::*;
    };
  local: *;
};
