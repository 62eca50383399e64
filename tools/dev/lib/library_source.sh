# shellcheck shell=bash
# Finds the source of the installed Abseil and Protobuf, which the plugins embed.

source_version() { dpkg-query --show --showformat='${source:Version}' "$1"; }

fetch_library_source() (
  local tree=$1 work
  say "fetching the source of Abseil and Protobuf, for the plugins"
  install_packages_for library-source
  update_package_lists
  mkdir -p "$(dirname "$tree")"
  work=$(mktemp -d "$tree.XXXXXX") || exit
  trap 'rm -rf "$work"' EXIT
  cd "$work" && mkdir tree &&
    quietly download_source libabsl-dev abseil "$(source_version libabsl-dev)" tree/abseil &&
    quietly download_source libprotobuf-dev protobuf "$(source_version libprotobuf-dev)" \
      tree/protobuf &&
    mv --no-target-directory tree "$tree"
)

# Sets LIBRARY_SOURCE, which is empty if the plugins are to use the shared libraries.
find_library_source() {
  LIBRARY_SOURCE=
  case ${WIREUP_PLUGIN_LIBRARIES:-embedded} in
    embedded) ;;
    shared) return ;;
    *) die "WIREUP_PLUGIN_LIBRARIES is '$WIREUP_PLUGIN_LIBRARIES', not 'embedded' or 'shared'" ;;
  esac
  LIBRARY_SOURCE=$CACHE/libraries/$(source_version libabsl-dev)_$(source_version libprotobuf-dev)
  [[ ! -d $LIBRARY_SOURCE ]] || return 0
  # A mirror drops the source of a version once it has a later one.
  if ! fetch_library_source "$LIBRARY_SOURCE"; then
    LIBRARY_SOURCE=
    say "WARNING: the mirror lacks that source, so the plugins will use the shared libraries and" \
      "load more slowly. Upgrading libabsl-dev and libprotobuf-dev may help."
  fi
}
