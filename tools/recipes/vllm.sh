#!/bin/bash
# vLLM across nodes with Ray. Start it on each node; the one that is given a model is the head.
# usage: vllm.sh HEAD_ADDRESS OWN_ADDRESS [MODEL VLLM_OPTION...]
set -euo pipefail
head=${1:?name the address of the head}
export VLLM_HOST_IP=${2:?name the address of this node}

# Ray's workers inherit their variables from `ray start` on their own node, so these must come first.
export NCCL_ENV_PLUGIN=${NCCL_ENV_PLUGIN:-braid} NCCL_DEBUG=${NCCL_DEBUG:-WARN}
braid doctor

if (($# == 2)); then exec ray start --address "$head:6379" --node-ip-address "$VLLM_HOST_IP" --block; fi
ray start --head --port 6379 --node-ip-address "$VLLM_HOST_IP" --include-dashboard false
exec vllm serve "${@:3}" --distributed-executor-backend ray
