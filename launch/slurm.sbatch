#!/usr/bin/env bash
#SBATCH --job-name=poet
#SBATCH --ntasks=64
#SBATCH --mem-per-cpu=1G
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append
#
# sbatch launch/slurm.sbatch DIR [PRESET|FILE.yaml] [poet run's options]
#
# Load the site's MPI and activate an environment without the mpich extra first. Two minutes before the time limit
# the run saves itself and the job is requeued, until the run reaches its own limit.
set -euo pipefail

run_directory="$1"
if compgen -G "$run_directory/checkpoints/*.zip" >/dev/null; then
  command=(resume "$run_directory" --trust) # It is this job's own run.
else
  command=(run --out "$run_directory" "${@:2}")
fi

mpirun poet "${command[@]}" &
launcher_pid=$!
is_time_limit_near=false
trap 'is_time_limit_near=true; kill -USR1 "$launcher_pid"' USR1

wait "$launcher_pid" && status=0 || status=$?
if $is_time_limit_near; then
  wait "$launcher_pid" || true # The signal interrupted the first wait.
  exec scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
