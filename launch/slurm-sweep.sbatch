#!/usr/bin/env bash
#SBATCH --job-name=poet-sweep
#SBATCH --array=0-4
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=4
#SBATCH --mem-per-cpu=1G
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append
#
# sbatch --array=0-14 launch/slurm-sweep.sbatch PRESET|FILE.yaml... --out DIR [poet sweep's options]
#
# Each array task does one shard of the sweep. Two minutes before the time limit its runs checkpoint and it is
# requeued, until they reach their own limits. Activate POET's environment first.
set -euo pipefail

first_id="${SLURM_ARRAY_TASK_MIN:?is not set. Submit this script with sbatch --array}"
id_step="${SLURM_ARRAY_TASK_STEP:-1}"
shard_count="$SLURM_ARRAY_TASK_COUNT"
if (((SLURM_ARRAY_TASK_MAX - first_id) / id_step + 1 != shard_count)); then
  echo "--array must be one range, such as 0-14. To redo some tasks, submit the whole range again." >&2
  exit 2
fi

poet sweep --shard "$(((SLURM_ARRAY_TASK_ID - first_id) / id_step))/$shard_count" \
  --threads "${SLURM_CPUS_PER_TASK:-1}" "$@" &
sweep_pid=$!
is_time_limit_near=false
trap 'is_time_limit_near=true; kill -USR1 "$sweep_pid"' USR1

wait "$sweep_pid" && status=0 || status=$?
if $is_time_limit_near; then
  wait "$sweep_pid" || true # The signal interrupted the first wait.
  # SLURM_JOB_ID would not do: for one task it equals SLURM_ARRAY_JOB_ID, which names the whole array.
  exec scontrol requeue "${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID"
fi
exit "$status"
