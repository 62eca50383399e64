#!/bin/bash
# Installs, upgrades and removes the RPM packages in the folder $1, with their scripts. The root is
# empty but for a shell, systemctl and this machine's shared libraries. Only ./dev rpm runs it.

set -euo pipefail
(($$ == 1)) || { echo "$0 must run under unshare --mount --pid --net --fork" >&2 && exit 1; }
packages=("$1"/wireup-{slurm,pmi,libs,devel}-[0-9]*.rpm)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/root
enabled=$root/etc/systemd/system/multi-user.target.wants/wireup-guard.service

fail() { echo "FAILED: $*" >&2 && exit 1; }
in_root() { rpm --root "$root" --dbpath /var/lib/rpm "$@"; }

# The system's own packages are not in the root's database.
change() {
  local output
  output=$(in_root --nodeps "$@" 2>&1) || fail "rpm $*: $output"
  ! grep -iE 'scriptlet|error|failed|not found' <<<"$output" || fail "rpm $*: $output"
}

copy_libraries_of() {
  ldd "$@" | grep -oP '\s\K/\S+' | sort -u | xargs cp --parents --dereference --target-directory="$root"
}

files() { (cd "$root" && find usr etc ! -type d ! -name '*.so*' -o -path '*wireup*' | sort); }

# Wireup 0.2 had no unit.
make_old_package() {
  printf '%s\n' 'Name: wireup-slurm' 'Version: 0.2.0' 'Release: 1' 'Summary: Old' 'License: GPL' \
    '%description' 'Old.' '%files' >"$work/old.spec"
  rpmbuild --quiet -bb --define "_topdir $work/old" "$work/old.spec"
}

mkdir -p "$root"/{etc,usr/{bin,lib,lib64}}
ln --symbolic usr/{bin,lib,lib64} "$root"
cp /bin/sh /bin/systemctl "$root/usr/bin"
copy_libraries_of /bin/sh /bin/systemctl
before=$(files)

change --install "${packages[@]}"
[[ -L $enabled ]] || fail "the unit is not enabled"
in_root --verify --nodeps --nouser --nogroup --all || fail "the files differ from the packages'"
copy_libraries_of "$root"/usr/bin/{pmi2run,wireupctl,wireup-guard}
program=$(sed -n 's/^ExecStart=//p' "$root$(readlink "$enabled")")
for each in "$program" pmi2run wireupctl; do chroot "$root" "$each" --version; done
[[ -s $root/usr/lib/slurm-wireup/pmix/mpi_pmix.so ]] || fail "mpi/pmix is missing"

rm "$enabled"
change --reinstall "${packages[@]}"
[[ ! -L $enabled ]] || fail "the administrator's choice was not kept"
change --erase wireup-slurm

make_old_package
change --install "$work"/old/RPMS/*/*.rpm
change --upgrade "${packages[0]}"
[[ -L $enabled ]] || fail "an upgrade from 0.2 did not enable the unit"

change --erase wireup-{slurm,pmi,libs,devel}
diff <(echo "$before") <(files) || fail "files are left"
echo "The RPM packages install, upgrade and leave again."
