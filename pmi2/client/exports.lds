/* Slurm's libraries have no symbol versions, so neither do these. */
{
  global: PMI_*; PMI2_*; PMIX_Ring;
  local: *;
};
