/* A plugin exports Slurm's entry points, and the core its tables of hooks. */
{
  global:
    plugin_name; plugin_type; plugin_version; plugin_id;
    init; fini;
    mpi_p_*; switch_p_*; container_p_*; namespace_p_*; slurm_spank_*;
    wireup_*;
  local: *;
};
