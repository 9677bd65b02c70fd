#!/bin/bash
# Runs a command in an unchanged image, with Braid from an unpacked tarball. Start it on each node, as with srun.
# usage: apptainer.sh BRAID_FOLDER IMAGE COMMAND...
set -euo pipefail
braid=${1:?name the folder of the unpacked tarball}

exec apptainer exec --nv --bind "$braid:/opt/braid:ro" \
  --env "NCCL_ENV_PLUGIN=${NCCL_ENV_PLUGIN:-/opt/braid/lib/libnccl-env-braid.so}" \
  --env "NCCL_DEBUG=${NCCL_DEBUG:-WARN}" \
  "${@:2}"
