# shellcheck shell=bash
# Finds the sources of the installed Abseil and Protobuf, which the plugins embed.

fetch_embedded_source() (
  local package=$1 name=$2 version=$3 tree=$4
  say "fetching the source of $name $version, for the plugins"
  install_packages_for embedded-sources
  update_package_lists
  work_beside "$tree"
  quietly download_source "$package" "$name" "$version" && mv --no-target-directory source "$tree"
)

# Prints the folder with the source $2 of the installed package $1.
embedded_source() {
  local package=$1 name=$2 version tree
  version=$(dpkg-query --show --showformat='${source:Version}' "$package")
  tree=$CACHE/$name/$version
  # A mirror drops the source of a version once it has a later one.
  [[ -d $tree ]] || fetch_embedded_source "$package" "$name" "$version" "$tree" >&2 ||
    die "cannot fetch the source of $name $version: upgrade $package, or set WIREUP_ABSEIL=shared"
  echo "$tree"
}

# Sets ABSEIL_SOURCE and PROTOBUF_SOURCE. An empty one stands for the shared library.
# shellcheck disable=SC2034  # For the scripts that source this one.
find_embedded_sources() {
  ABSEIL_SOURCE='' PROTOBUF_SOURCE=''
  case ${WIREUP_ABSEIL:-embedded} in
    embedded) ;;
    shared) return ;;
    *) die "WIREUP_ABSEIL is '$WIREUP_ABSEIL', and must be 'embedded' or 'shared'" ;;
  esac
  ABSEIL_SOURCE=$(embedded_source libabsl-dev abseil) || exit
  PROTOBUF_SOURCE=$(embedded_source libprotobuf-dev protobuf) || exit
}
