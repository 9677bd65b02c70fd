#!/bin/bash
# SGLang across nodes. Start it on each node.
# usage: sglang.sh HEAD_ADDRESS NODES NODE_RANK MODEL [SGLANG_OPTION...]    such as: --tp 16
set -euo pipefail
model=${4:?give the address of the head, the number of nodes, the rank of this one, and a model}

export NCCL_ENV_PLUGIN=${NCCL_ENV_PLUGIN:-braid} NCCL_DEBUG=${NCCL_DEBUG:-WARN}
braid doctor

exec python3 -m sglang.launch_server --dist-init-addr "$1:20000" --nnodes "$2" --node-rank "$3" \
  --model-path "$model" "${@:5}"
