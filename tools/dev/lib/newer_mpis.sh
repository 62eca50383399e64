# shellcheck shell=bash
# Fetches the MPI libraries and programs that Debian 12 lacks from conda-forge, for the tests.

# Their paths are built into them, and the test cluster's users cannot read a home folder.
NEWER_MPIS=/var/cache/wireup

# fetch_from_conda FOLDER PACKAGES [LIBRARY]. LIBRARY has the binary interface of MPICH.
fetch_from_conda() {
  local prefix=$NEWER_MPIS/$1 packages
  read -ra packages <<<"$2"
  [[ ! -e $prefix/complete ]] || return 0
  if ! command -v micromamba >/dev/null; then
    say "there is no micromamba to fetch $2, so its tests cannot run"
    return 0
  fi
  say "fetching $2 from conda-forge into $prefix"
  as_root rm -rf "$prefix"
  as_root install --directory "$NEWER_MPIS"
  if ! quietly as_root "$(command -v micromamba)" create --yes --prefix "$prefix" \
    --override-channels --channel conda-forge "${packages[@]}"; then
    as_root rm -rf "$prefix"
    say "could not fetch $2, so its tests cannot run"
    return 0
  fi
  # Debian gives MPICH's library another name.
  [[ -z ${3-} ]] || as_root ln --symbolic --force "$3" "$prefix/lib/libmpich.so.12"
  as_root touch "$prefix/complete"
}

fetch_newer_mpis() {
  fetch_from_conda openmpi5 openmpi=5
  fetch_from_conda mpich5 mpich=5 libmpi.so.12
  fetch_from_conda mpi4py "mpi4py mpich=5"
  fetch_from_conda mvapich4 mvapich=4 libmpi.so.0
  fetch_from_conda intelmpi impi_rt=2021 libmpi.so.12
  fetch_from_conda recipes "jupyterlab distributed apptainer"
}
