#!/usr/bin/env bash
# Install what is needed, then run an experiment: scripts/run.sh quick, or on a GPU node scripts/run.sh paper
# It takes the arguments of `selfdx run`. See run.py for what a config that uses vLLM gets first.
set -euo pipefail
source "$(dirname "$0")/env.sh"
install
exec python "$ROOT/scripts/run.py" "$@"
