#!/bin/bash
# DeepSpeed across nodes, also with Megatron's models. Start it on the first node only.
# usage: deepspeed.sh --hostfile FILE train.py [ARGUMENT...]
set -euo pipefail

# The launcher hands every NCCL_ variable to the other nodes, so .deepspeed_env needs none of them.
export NCCL_ENV_PLUGIN=${NCCL_ENV_PLUGIN:-braid} NCCL_DEBUG=${NCCL_DEBUG:-WARN}
braid doctor

exec deepspeed "$@"
