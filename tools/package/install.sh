#!/bin/bash
# install PREFIX [LIBDIR]
#
# Copies the product out of this program's runfiles, which must be the working directory. LIBDIR,
# for the agent library, is PREFIX/lib by default. DESTDIR is put before every path that is written.

set -euo pipefail
umask 022

prefix=${1%/}
libdir=${2-$prefix/lib}
plugins=$prefix/lib/slurm-wireup
documents=$prefix/share/doc/wireup

# put MODE FOLDER FILE... Each file appears whole, since daemons may load it at any moment.
put() {
  local file folder=${DESTDIR-}$2
  mkdir -p "$folder"
  for file in "${@:3}"; do
    install --mode="$1" "$file" "$folder/.installing"
    mv --force --no-target-directory "$folder/.installing" "$folder/${file##*/}"
  done
}

put_library() {
  local name=${2##*/}
  put 644 "$1" "$2"
  ln --symbolic --force "$name" "${DESTDIR-}$1/${name%.0}"
}

pkg_config_file() {
  # The loader does not look in a prefix of one's own.
  local rpath=" -Wl,-rpath,\${libdir}"
  [[ $prefix != /usr ]] || rpath=
  cat <<END
prefix=${prefix// /\\ }
libdir=\${prefix}${libdir#"$prefix"}
includedir=\${prefix}/include

Name: wireup-pmi2
Description: PMI agent library for launchers of MPI programs
Version: $(sed -n 's/.*kVersion\[\] = "\(.*\)";/\1/p' common/version.h)
Cflags: -I\${includedir}
Libs: -L\${libdir}$rpath -lwireup-pmi2
END
}

unit_file() {
  local unit folder=${prefix//%/%%}/bin
  unit=$(<slurm_plugins/guard/wireup-guard.service)
  echo "${unit//@BINDIR@/"${folder// /\\x20}"}"
}

put 755 "$prefix/bin" pmi2/run/pmi2run
put 755 "$plugins" pmi2/pmix/host/wireup-pmix
put_library "$plugins/client" pmi2/client/libpmi.so.0
put_library "$plugins/client" pmi2/client/libpmi2.so.0
put 644 "$prefix/share/man/man1" docs/man/*.1
put 644 "$prefix/share/bash-completion/completions" tools/package/completions/*
[[ ${0##*/} != install_pmi2run ]] || exit 0

put 755 "$prefix/bin" slurm_plugins/wireupctl/wireupctl slurm_plugins/guard/wireup-guard
unit_file |
  install -D --mode=644 /dev/stdin "${DESTDIR-}$prefix/lib/systemd/system/wireup-guard.service"
# The core first, so that no plugin is there without it.
put 644 "$plugins" slurm_plugins/wireup_core.so slurm_plugins/[!w]*.so
put 644 "$plugins/pmix" slurm_plugins/pmix/*.so
put 644 "$plugins/pam" slurm_plugins/container/pam_wireup.so
put 755 "$prefix/share/wireup" pmi2/pmix/60-wireup.sh

put_library "$libdir" pmi2/libwireup-pmi2.so.0
put 644 "$prefix/include/wireup" pmi2/include/wireup/*.h
pkg_config_file | install -D --mode=644 /dev/stdin "${DESTDIR-}$libdir/pkgconfig/wireup-pmi2.pc"

for section in 5 8; do
  put 644 "$prefix/share/man/man$section" docs/man/*."$section"
done
put 644 "$documents" docs/*.md CHANGELOG.md
put 644 "$documents/examples" docs/man/*.conf docs/examples/embed.cc
