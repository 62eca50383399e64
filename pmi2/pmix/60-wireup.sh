#!/bin/bash
# A hook for enroot: passes a task's way to its PMI and PMIx servers into the container. enroot's own
# 50-slurm-pmi.sh drops the PMIx variables under --mpi=pmi2, and each rank of Open MPI then runs as
# a job of its own. Copy this file to /etc/enroot/hooks.d.

set -euo pipefail

[[ -n ${WIREUP_VERSION-} ]] || exit 0

for name in $(compgen -e); do
  case $name in
    PMI_* | PMIX_* | MPI_LOCAL* | MPIR_CVAR_PMI_VERSION | I_MPI_NODEMAP_ALGORITHM | WIREUP_VERSION) ;;
    SLURM_* | OMPI_MCA_orte_precondition_transports | OMPI_MCA_schizo) ;;
    OMPI_NUM_APP_CTX | OMPI_APP_CTX_NUM_PROCS | OMPI_FIRST_RANKS) ;;
    *) continue ;;
  esac
  # The file has one variable to a line.
  [[ ${!name} == *$'\n'* ]] || printf '%s=%s\n' "$name" "${!name}"
done >>"${ENROOT_ENVIRON:?}"
