#!/usr/bin/env bash
# Install, run five minutes of POET, and write the gallery. Arguments go to `poet run`.
set -euo pipefail
source "$(dirname "$0")/install.sh" mpich

out="runs/quickstart-$(date +%Y%m%d-%H%M%S)"
trap : INT # Ctrl-C ends the run early, and the gallery is still written.
poet run --minutes 5 --out "$out" "$@" # Threads, since ranks would copy the transitions of the one pair that trains.
poet gallery "$out"
