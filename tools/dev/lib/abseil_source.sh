# shellcheck shell=bash
# Finds the source of the installed Abseil, which the plugins embed.

fetch_abseil_source() (
  local version=$1 tree=$2
  say "fetching the source of Abseil $version, for the plugins"
  install_packages_for abseil-source
  update_package_lists
  work_beside "$tree"
  quietly download_source libabsl-dev abseil "$version" && mv --no-target-directory source "$tree"
)

# Sets ABSEIL_SOURCE, which is empty if the plugins are to use the shared libraries.
find_abseil_source() {
  local version
  ABSEIL_SOURCE=
  case ${WIREUP_ABSEIL:-embedded} in
    embedded) ;;
    shared) return ;;
    *) die "WIREUP_ABSEIL is '$WIREUP_ABSEIL', and must be 'embedded' or 'shared'" ;;
  esac
  version=$(dpkg-query --show --showformat='${source:Version}' libabsl-dev)
  # A mirror drops the source of a version once it has a later one.
  if [[ -d $CACHE/abseil/$version ]] || fetch_abseil_source "$version" "$CACHE/abseil/$version"; then
    # shellcheck disable=SC2034  # For the scripts that source this one.
    ABSEIL_SOURCE=$CACHE/abseil/$version
  else
    say "WARNING: cannot fetch it, so the plugins will use the shared Abseil and load more" \
      "slowly. Upgrading libabsl-dev may help."
  fi
}
