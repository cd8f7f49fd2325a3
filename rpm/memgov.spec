# systemd-rpm-macros and the Python macros are not on every machine that has rpmbuild.
%{!?_unitdir:%global _unitdir /usr/lib/systemd/system}
%{!?python3_sitelib:%global python3_sitelib %(python3 -c 'import sys; print("/usr/lib/python%%d.%%d/site-packages" %% sys.version_info[:2])')}

%global units memgovd.service memgovd.socket memgovd-admin.socket
%global places PREFIX=%{_prefix} BINDIR=%{_bindir} SBINDIR=%{_sbindir} LIBDIR=%{_libdir} MANDIR=%{_mandir} UNITDIR=%{_unitdir} PYTHONDIR=%{python3_sitelib}

Name:           memgov
Version:        0.2.0
Release:        1%{?dist}
Summary:        Memory governor that makes work wait its turn
License:        LicenseRef-not-yet-chosen
Source0:        memgov-%{version}.tar.gz

BuildRequires:  bpftool clang gcc make python3-devel scdoc systemd-rpm-macros
BuildRequires:  pkgconfig(jansson) pkgconfig(libbpf) >= 1.0 pkgconfig(libcgroup)
BuildRequires:  pkgconfig(libmicrohttpd) pkgconfig(libsystemd) pkgconfig(ncursesw)
BuildRequires:  pkgconfig(sqlite3)
# memgovctl loads it only for --limit, so the automatic dependencies miss it.
Requires:       libmicrohttpd.so.12()(64bit)
Recommends:     libcgroup
%{?systemd_ordering}

%description
When memory runs short, memgov holds new work back, shares what is left fairly
between cgroups, and lets go when there is room. This package has the service,
memgovd, and the tool for operators and scripts, memgovctl.

%package libs
Summary:        Client library of the memgov memory governor

%description libs
With it a program can check its gate, wait for permits, report its heap and
take part in drains.

%package devel
Summary:        Development files for libmemgov
Requires:       %{name}-libs%{?_isa} = %{version}-%{release}

%description devel
The header, the pkg-config file and the manual page that are needed to build
programs with libmemgov.

%package -n python3-memgov
Summary:        Python client of the memgov memory governor
BuildArch:      noarch
Requires:       %{name}-libs = %{version}-%{release}

%description -n python3-memgov
Gates, permits, reported heaps and drain participants, as typed context
managers over libmemgov.

%prep
%setup -q

%build
%{?set_build_flags}
%make_build

%install
%make_install %{places}
# RPM finds what a library provides only if it is executable.
chmod 755 %{buildroot}%{_libdir}/libmemgov.so.1
install -d %{buildroot}%{_sysconfdir}/memgov.conf.d

%post
%{?systemd_post:%systemd_post %{units}}

%triggerun -- memgov < 0.2
[ "$1" -eq 0 ] || %{_datadir}/memgov/replace-0.1

%preun
%{?systemd_preun:%systemd_preun %{units}}

%postun
%{?systemd_postun_with_restart:%systemd_postun_with_restart memgovd.service}

%files
%doc CHANGELOG.md README.md docs/*.md
%dir %{_sysconfdir}/memgov.conf.d
%{_bindir}/memgovctl
%{_sbindir}/memgovd
%{_unitdir}/*
%{_datadir}/memgov/
%{_datadir}/bash-completion/completions/memgovctl
%{_mandir}/man[158]/*

%files libs
%{_libdir}/libmemgov.so.1

%files devel
%{_includedir}/memgov.h
%{_libdir}/libmemgov.so
%{_libdir}/pkgconfig/memgov.pc
%{_mandir}/man3/*

%files -n python3-memgov
%{python3_sitelib}/memgov/
