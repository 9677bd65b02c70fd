# The files come ready. rpmbuild reads their requirements from them.
%global __os_install_post %{nil}
%global debug_package %{nil}
%global _build_id_links none
%global _binary_payload w6.gzdio
%global _binary_filedigest_algorithm 8
%global _buildhost localhost
%global use_source_date_epoch_as_buildtime 1
%global clamp_mtime_to_source_date_epoch 1
%global source_date_epoch_from_changelog 0

Name: @NAME@
Version: @VERSION@
Release: 1
Summary: Network plugin for NCCL, for multi-node GPU jobs in the cloud
License: Apache-2.0 AND BSD-3-Clause AND ISC AND MIT AND Zlib AND LGPL-3.0-or-later
Requires: glibc >= @GLIBC@
Suggests: libibverbs, librdmacm, libfabric

%description
Gives NCCL tuned TCP and RDMA paths, a tuner and CollNet, with a command that
checks and measures them. No job uses it until NCCL_ENV_PLUGIN=braid is set.

%install
mkdir -p "%{buildroot}"
cp -a "%{_topdir}/root/usr" "%{buildroot}/"

# The shells' folders are listed so that they go with the last package that uses them.
%files
/usr/bin/braid
/usr/lib64/libnccl-*-braid.so
/usr/share/bash-completion
/usr/share/zsh
/usr/share/man/man1/braid.1.gz
/usr/share/doc/braid
