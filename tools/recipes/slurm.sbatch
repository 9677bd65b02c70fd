#!/bin/bash
# usage: sbatch slurm.sbatch COMMAND...    such as: python train.py
#SBATCH --nodes=4 --ntasks-per-node=8 --gpus-per-node=8
set -euo pipefail
export NCCL_ENV_PLUGIN=${NCCL_ENV_PLUGIN:-braid} NCCL_DEBUG=${NCCL_DEBUG:-WARN}
export NCCL_BRAID_METRICS_DIR=${NCCL_BRAID_METRICS_DIR:-$PWD/braid-$SLURM_JOB_ID}

# NONE keeps the login node's memlock limit away, from the doctor as from the job.
run=(srun --export=ALL --propagate=NONE)
"${run[@]}" --ntasks="$SLURM_NNODES" --ntasks-per-node=1 braid doctor
"${run[@]}" "$@"
