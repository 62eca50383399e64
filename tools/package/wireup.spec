# rpmbuild -bb --define 'slurm_source DIR' wireup.spec
#
# DIR is the configured source tree of the Slurm that will load the plugins. This spec has been
# built with rpmbuild on Debian; its packages have not been installed on an RPM system.

%{!?slurm_source:%{error:define slurm_source as a configured Slurm source tree}}
%global slurm_version %(sed -n 's/^#define SLURM_VERSION_STRING "\\(.*\\)"/\\1/p' '%{slurm_source}/config.h')
%global plugindir %{_prefix}/lib/slurm-wireup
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

BuildRequires:  /usr/bin/bazel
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
BuildRequires:  pkgconfig(pmix)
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
The plugins for Slurm %{slurm_version}, and wireupctl. They take effect once %{plugindir}
is first in Slurm's PluginDir.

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

%files slurm
%license LICENSE
%{_bindir}/wireupctl
%dir %{plugindir}
%{plugindir}/*.so
%{plugindir}/pam
%{_datadir}/bash-completion/completions/wireupctl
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
