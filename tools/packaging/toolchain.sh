# shellcheck shell=bash
# A compiler and libraries from conda-forge, which build for an older glibc than this machine's.

readonly glibc_floor=2.28
conda_platform=linux-$(uname -m | sed s/x86_64/64/)
readonly linked_in=(cli11=2.3.2 fmt=9.1.0 nlohmann_json=3.11.2 rapidjson=1.1.0.post20240409 elfutils=0.188 zlib=1 libsodium=1.0.18)
readonly toolchain_packages=(
  "gxx_impl_$conda_platform=12.4" "sysroot_$conda_platform=$glibc_floor" "${linked_in[@]}"
  rdma-core=65 libfabric=1.22 python=3.12 pip wheel meson-python=0.20 ninja pkg-config
)
# Named after its contents, so that a change above makes a new one.
toolchain=${XDG_CACHE_HOME:-$HOME/.cache}/braid/toolchain-$(cksum <<<"${toolchain_packages[*]}" | cut -d' ' -f1)

fetch_toolchain() {
  [[ ! -f $toolchain/complete ]] || return 0
  local manager
  if ! manager=$(type -P micromamba mamba conda | head -1) && [[ -z $manager ]]; then
    echo "The compiler for glibc $glibc_floor comes from conda-forge. Install micromamba, mamba or conda and run" \
      "this again, or build for this machine alone with \`pip wheel .\` or Meson." >&2
    return 1
  fi
  echo "Fetching the toolchain into $toolchain"
  rm -rf "$toolchain"
  "$manager" create --quiet --yes --prefix "$toolchain" --override-channels -c conda-forge "${toolchain_packages[@]}"
  adapt_toolchain
  touch "$toolchain/complete"
}

# describe_library NAME COMPILER_FLAGS LINKER_FLAGS
describe_library() {
  printf 'Name: %s\nDescription:\nVersion: 0\nCflags: -I%s/include %s\nLibs: %s\n' "$1" "$toolchain" "$2" "$3" \
    >"$toolchain/static/$1.pc"
}

# So that nothing built needs a file of the toolchain.
adapt_toolchain() {
  sed -i 's/%{!static:-rpath [^}]*}//' "$toolchain"/lib/gcc/*/*/specs
  mkdir "$toolchain/static"
  describe_library fmt -DFMT_HEADER_ONLY ''
  describe_library libsodium '' "$toolchain/lib/libsodium.a"
  describe_library libelf '' "$toolchain/lib/libelf.a $toolchain/lib/libz.a"
  describe_library libdw '' "$toolchain/lib/libdw.a $toolchain/lib/libelf.a $toolchain/lib/libz.a"
}

# with_toolchain COMMAND...
with_toolchain() {
  PATH=$toolchain/bin:$PATH \
    CXX="$(type -P ccache || true) $toolchain/bin/$(uname -m)-conda-linux-gnu-g++" \
    AR=$toolchain/bin/$(uname -m)-conda-linux-gnu-ar \
    CXXFLAGS=-fstack-protector-strong CPPFLAGS='' \
    LDFLAGS='-static-libstdc++ -static-libgcc -pthread -Wl,-z,relro,-z,now' \
    PKG_CONFIG_PATH=$toolchain/static PKG_CONFIG_LIBDIR=$toolchain/lib/pkgconfig:$toolchain/share/pkgconfig \
    "$@"
}
