# shellcheck shell=bash
# What every script behind ./dev needs. Sourcing it moves to the checkout's top folder.

CALLER_DIR=$PWD
CHECKOUT=$(readlink -f "$(dirname "${BASH_SOURCE[0]}")/../../..")
# shellcheck disable=SC2034  # For the scripts that source this one.
CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/wireup
PATH=$PATH:/usr/sbin:/sbin
cd "$CHECKOUT" || exit

say() { echo "dev: $*" >&2; }

die() {
  say "$@"
  exit 1
}

as_root() {
  if ((EUID == 0)); then
    "$@"
  else
    command -v sudo >/dev/null || die "this needs root, and there is no sudo: $*"
    sudo "$@"
  fi
}

# A path from the command line, made absolute.
caller_path() { (cd "$CALLER_DIR" && realpath --canonicalize-missing --no-symlinks -- "$1"); }

# Runs a command, and shows its output only if it fails.
quietly() {
  local output status=0
  output=$("$@" 2>&1) || status=$?
  ((status == 0)) || echo "$output" >&2
  return "$status"
}

# The project's files, committed or not, one a line.
project_files() {
  local file
  if [[ -e .git ]] && command -v git >/dev/null; then
    git -c core.quotePath=false ls-files --cached --others --exclude-standard
  else
    find . -name .git -prune -o ! -type d ! -name local.bazelrc -printf '%P\n'
  fi | while IFS= read -r file; do
    [[ ! -e $file ]] || echo "$file"
  done
}

copy_project_to() {
  project_files | tar --create --verbatim-files-from --files-from=- |
    tar --extract --no-same-owner --directory="$1"
}

wireup_version() { sed -n 's/.*kVersion\[\] = "\(.*\)";/\1/p' common/version.h; }
