#!/usr/bin/env bash
# Install if needed, then run the tests. Arguments go to pytest.
# `scripts/test.sh fast` leaves out the tests that load a model, or start a browser or another process.
set -euo pipefail
source "$(dirname "$0")/env.sh"
install dev
cd "$ROOT"
if [ "${1:-}" = fast ]; then
  shift
  set -- -m "not slow and not vllm" "$@"
fi
# Two workers of one thread each: the tests' models are too small to gain from more.
OMP_NUM_THREADS=1 exec pytest -n 2 --dist loadfile "$@"
