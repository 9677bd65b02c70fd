# shellcheck shell=bash
# Set-up shared by tools/quickstart, tests/run and .ci/run, which source it from the project's root.

readonly nccl_wheel=nvidia-nccl-cu12==2.28.9
readonly torch_wheel=torch==2.11.0
readonly torch_conda=('pytorch=2.10.*=cpu_generic*' python=3.12)
readonly recipe_tools=(apptainer=1.4 etcd=3.4 kubernetes-client=1.34 kubernetes-server=1.34 packer=1.15 python=3.12 ray-core=2.54)

# install_packages LIST...: installs what is missing of the Debian packages named in these files.
install_packages() {
  local package missing=() as_root=()
  if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian or Ubuntu. Going on; install the equivalents of the packages in $* if it fails." >&2
    return
  fi
  while read -r package; do
    [[ $(dpkg-query -W -f='${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done < <(grep -hv '^\s*\(#\|$\)' "$@")
  ((${#missing[@]} > 0)) || return 0
  ((EUID == 0)) || as_root=(sudo)
  echo "Installing ${missing[*]}"
  persist "${as_root[@]}" apt-get update -qq
  persist "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# persist COMMAND...: for a download, which may break off.
persist() {
  "$@" || { sleep 2 && "$@"; } || { sleep 10 && "$@"; }
}

# configure FOLDER [MESON_OPTION...]
configure() {
  local folder=$1
  shift
  if [[ ! -f $folder/build.ninja ]]; then
    meson setup "$folder" "$@"
  elif (($# > 0)); then
    meson configure "$folder" "$@"
  fi
}

# Puts NVIDIA's wheel where build/braid looks for it, unless the machine has an NCCL that it can run.
provide_nccl() {
  if [[ -d build/nccl/nvidia ]] || build/braid try --net stock -b 8 -e 8 &>/dev/null; then return; fi
  echo "Found no NCCL that runs without a GPU; fetching $nccl_wheel into build/nccl"
  rm -rf build/nccl.part
  persist python3 -m pip install --quiet --no-deps --no-cache-dir --target build/nccl.part "$nccl_wheel"
  mv -T build/nccl.part build/nccl
}

# Puts promtool at build/promtool. Debian's package is only unpacked, because installing it starts a server.
provide_promtool() {
  [[ ! -x build/promtool ]] || return 0
  if command -v promtool >/dev/null; then
    ln -sf "$(command -v promtool)" build/promtool
    return
  fi
  local folder
  folder=$(mktemp -d)
  if (cd "$folder" && persist apt-get download -qq prometheus 2>/dev/null && dpkg-deb -x prometheus_*.deb .); then
    mv "$folder/usr/bin/promtool" build/promtool
  else
    echo "The metrics test will fail without promtool: run apt-get update, or put promtool on the PATH." >&2
  fi
  rm -rf "$folder"
}

# Puts conda-forge's libfabric 2 at build/libfabric2. Without it, its tests say how to get one.
provide_libfabric2() {
  [[ -z ${BRAID_TEST_LIBFABRIC2-} && ! -e build/libfabric2/lib/libfabric.so.1 ]] || return 0
  command -v micromamba >/dev/null || return 0
  persist micromamba create --quiet --yes --prefix "$PWD/build/libfabric2" --channel conda-forge 'libfabric>=2,<3' ||
    echo "micromamba could not fetch libfabric 2." >&2
}

# Puts the programs that run tools/recipes at build/recipe-tools. Without them, their test says how to get them.
# Slurm is Debian's, because conda-forge's cannot load its own plugins. It is only unpacked, like promtool.
provide_recipe_tools() {
  [[ ! -e build/recipe-tools/complete ]] || return 0
  command -v micromamba >/dev/null || return 0
  rm -rf build/recipe-tools
  persist micromamba create --quiet --yes --prefix "$PWD/build/recipe-tools" --channel conda-forge "${recipe_tools[@]}" || return
  (
    cd build/recipe-tools && persist apt-get download -qq slurmd slurmctld slurm-client slurm-wlm-basic-plugins 2>/dev/null &&
      printf '%s\n' slurm*.deb | xargs -I{} dpkg-deb -x {} slurm && touch complete
  )
}

# Puts a Python with PyTorch at build/torch. PyPI's build is the second choice, because it brings 5 GB of CUDA.
provide_torch() {
  [[ ! -e build/torch/complete ]] || return 0
  echo "Fetching PyTorch into build/torch"
  rm -rf build/torch
  if ! command -v micromamba >/dev/null ||
    ! persist micromamba create --quiet --yes --prefix "$PWD/build/torch" --channel conda-forge "${torch_conda[@]}"; then
    rm -rf build/torch
    python3 -m venv --without-pip build/torch || return
    local packages
    packages=$(build/torch/bin/python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
    persist python3 -m pip install --quiet --no-cache-dir --target "$packages" "$torch_wheel" || return
  fi
  touch build/torch/complete
}
