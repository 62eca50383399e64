# rpmbuild -bb --define 'slurm_source DIR' wireup.spec
#
# DIR is the configured source tree of the Slurm that will load the plugins. docs/install.md
# says where this spec has been tried.

%{!?slurm_source:%{error:define slurm_source as a configured Slurm source tree}}
%global slurm_version %(sed -n 's/^#define SLURM_VERSION_STRING "\\(.*\\)"/\\1/p' '%{slurm_source}/config.h')
%global plugindir %{_prefix}/lib/slurm-wireup
%global unitdir %{_prefix}/lib/systemd/system
%global manualdir %{_datadir}/doc/wireup

# The client libraries must not satisfy another package's need for Slurm's.
%global __provides_exclude_from ^%{plugindir}/
# Some of Slurm's symbols exist in one daemon only, so its plugins must bind lazily.
%undefine _hardened_build
%global _lto_cflags %{nil}
# The run path is meant: a user's LD_LIBRARY_PATH often holds an older compiler's libstdc++.
%global __brp_check_rpaths %{nil}

Name:           wireup
Version:        0.3.0
Release:        1.slurm%{slurm_version}%{?dist}
Summary:        Slurm plugins for MPI start-up, interconnects and node clean-up
License:        GPL-2.0-or-later
Source0:        wireup-%{version}.tar.gz

# Also bazel, on PATH. Enterprise Linux has no package of it.
BuildRequires:  /usr/bin/lowdown
BuildRequires:  /usr/bin/protoc
BuildRequires:  gcc-c++
BuildRequires:  pam-devel
BuildRequires:  pkgconfig(absl_status)
BuildRequires:  pkgconfig(hwloc)
BuildRequires:  pkgconfig(libelf)
BuildRequires:  pkgconfig(libmnl)
BuildRequires:  pkgconfig(libnftables)
BuildRequires:  pkgconfig(libzstd)
BuildRequires:  pkgconfig(nlohmann_json)
BuildRequires:  pkgconfig(pmix) >= 4
BuildRequires:  pkgconfig(protobuf-lite)
BuildRequires:  pkgconfig(zlib)

%description
Wireup starts MPI ranks, gives a job its share of the interconnect and leaves the node clean.

%package slurm
Summary:        %{summary}
Requires:       slurm = %{slurm_version}
Requires:       nftables
Requires:       wireup-pmi = %{version}-%{release}

%description slurm
The plugins for Slurm %{slurm_version}, wireupctl, and the service wireup-guard, which is idle until
the site chooses a firewall. The plugins take effect once %{plugindir} is first in PluginDir.

%package pmi
Summary:        Launcher and PMI client libraries for MPI programs

%description pmi
pmi2run, the PMIx host, and client libraries for PMI-1 and PMI-2. None of them needs Slurm.

%package libs
Summary:        PMI agent library for launchers of MPI programs

%description libs
The server side of PMI-1 and PMI-2, as a shared library.

%package devel
Summary:        Development files of the PMI agent library
Requires:       wireup-libs%{?_isa} = %{version}-%{release}

%description devel
The C++ headers and the pkg-config file wireup-pmi2.

%prep
%autosetup

%build
%set_build_flags
WIREUP_SLURM_SOURCE='%{slurm_source}' tools/package/build.sh build

%install
cd build/files
DESTDIR='%{buildroot}' tools/package/install %{_prefix} %{_libdir}
# rpm looks for dependencies and debug information in executable files only.
find '%{buildroot}' -type f -name '*.so*' -exec chmod 755 {} +

# systemd's macros follow the presets, which would leave the service off. Jobs on other hosts refuse
# the users of a host that lacks it.
%post slurm
if [ "$1" = 1 ]; then systemctl enable wireup-guard.service || :; fi

%triggerun slurm -- wireup-slurm < 0.3.0
systemctl enable wireup-guard.service || :

%posttrans slurm
if [ -d /run/systemd/system ] && systemctl --quiet is-enabled wireup-guard.service; then
  systemctl daemon-reload && systemctl restart wireup-guard.service || :
fi

%preun slurm
if [ "$1" = 0 ]; then
  systemctl disable wireup-guard.service || :
  if [ -d /run/systemd/system ]; then systemctl stop wireup-guard.service || :; fi
  # The rules outlive the service.
  wireup-guard --remove || :
fi

%files slurm
%license LICENSE
%{_bindir}/wireup-guard
%{_bindir}/wireupctl
%dir %{plugindir}
%{plugindir}/*.so
%{plugindir}/pam
%{plugindir}/pmix
%{unitdir}/wireup-guard.service
%{_datadir}/bash-completion/completions/wireupctl
%{_datadir}/wireup
%dir %{manualdir}
%dir %{manualdir}/examples
%doc %{manualdir}/examples/*.conf
%{_mandir}/man5/*
%{_mandir}/man8/*

%files pmi
%license LICENSE
%{_bindir}/pmi2run
%dir %{plugindir}
%{plugindir}/client
%{plugindir}/wireup-pmix
%{_datadir}/bash-completion/completions/pmi2run
%dir %{manualdir}
%doc %{manualdir}/*.md
%{_mandir}/man1/*

%files libs
%license LICENSE
%{_libdir}/libwireup-pmi2.so.0

%files devel
%{_includedir}/wireup
%{_libdir}/libwireup-pmi2.so
%{_libdir}/pkgconfig/wireup-pmi2.pc
%doc %{manualdir}/examples/embed.cc
