#!/usr/bin/env bash
# Install, and run the tests. Arguments go to pytest: --full adds the exhaustive ones.
set -euo pipefail
source "$(dirname "$0")/install.sh" "${POET_EXTRAS:-mpich,dev}"

cd "$root"
exec python -m pytest --numprocesses 2 --dist loadfile "$@"
