#!/usr/bin/env bash
# Run a poet command on ranks of whichever MPI is on the PATH: launch/mpirun.sh RANKS run|resume|sweep|evaluate ...
# For a site's own MPI, load it and install without the mpich extra. MPIRUN_FLAGS goes to mpirun.
set -euo pipefail

if [ $# -lt 2 ]; then
  echo "Usage: $0 RANKS COMMAND [ARGUMENT]..., such as: $0 8 run poet --minutes 60" >&2
  exit 2
fi
export PATH="$PATH:${POET_VENV:-$(cd "$(dirname "$0")/.." && pwd)/.venv}/bin"
# shellcheck disable=SC2086
exec mpirun -n "$1" ${MPIRUN_FLAGS:-} poet "${@:2}"
