#!/bin/bash
# ./dev el9 [TARGET]...
#
# Builds all that is installed, and runs the unit tests, with the versions of Enterprise Linux 9.
# They come from conda-forge. The C libraries that it lacks are this machine's.

set -euo pipefail
source "$(dirname "$0")/lib/tests.sh"

readonly TOP=$CACHE/el9 SYSTEM=$CACHE/el9/system
readonly VERSIONS=(gxx_linux-64=11 sysroot_linux-64=2.34 abseil-cpp=20211102 libprotobuf=3.14
  libhwloc=2.4 gtest=1.11 gmock=1.11 nlohmann_json=3.11 zlib zstd)

# fetch FOLDER PACKAGE...
fetch() {
  [[ ! -e $1/complete ]] || return 0
  command -v micromamba >/dev/null || die "this needs micromamba"
  say "fetching ${*:2} from conda-forge"
  rm -rf "$1"
  quietly micromamba create --yes --prefix "$1" --override-channels --channel conda-forge "${@:2}"
  touch "$1/complete"
}

borrow_c_libraries() {
  local name
  cp --recursive --update /usr/include/{gelf.h,libelf.h,libmnl,nftables,security,slurm} \
    "$SYSTEM/include"
  for name in elf mnl pam pmi pmi2 slurm; do
    ln --symbolic --force "$(gcc -print-file-name="lib$name.so")" "$SYSTEM/lib"
  done
}

# Of conda's programs, the build sees only these. The borrowed libraries need a later glibc, which
# they find when they run.
write_tools() {
  mkdir -p "$TOP/tools"
  ln --symbolic --force "$SYSTEM/bin/protoc" "$TOP/tools"
  install /dev/stdin "$TOP/tools/gcc" <<END
#!/bin/sh
exec "$SYSTEM/bin/x86_64-conda-linux-gnu-gcc" "\$@" -isystem "$SYSTEM/include" \\
  "-L$SYSTEM/lib" "-Wl,-rpath,$SYSTEM/lib" -Wl,--allow-shlib-undefined
END
  cat >"$TOP/bazelrc" <<END
common --noenable_bzlmod --repo_env=WIREUP_ABSEIL_SOURCE= --repo_env=WIREUP_PROTOBUF_SOURCE=
common "--repo_env=CC=$TOP/tools/gcc" "--repo_env=PKG_CONFIG_PATH=$SYSTEM/lib/pkgconfig"
common "--repo_env=PKG_CONFIG_SYSTEM_INCLUDE_PATH=/usr/include:$SYSTEM/include"
build "--action_env=PATH=$TOP/tools:/usr/bin:/bin"
END
}

set_up build test
fetch "$SYSTEM" "${VERSIONS[@]}"
fetch "$TOP/bazel" bazel=7
borrow_c_libraries
write_tools

# conda's own wrapper would split the arguments at their spaces.
bazel() {
  JAVA_HOME=$TOP/bazel/lib/jvm "$TOP/bazel/bin/bazel-real" \
    "--output_user_root=$TOP/bazel/share/bazel" "--bazelrc=$TOP/bazelrc" "$@"
}
trap 'bazel shutdown' EXIT

(($#)) || build --keep_going //tools/package:install
tests="tests(set(${*:-//...}))"
run_tests "$tests except ($(tagged e2e "$tests") + $(tagged root "$tests"))"
report_tests
