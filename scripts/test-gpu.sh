#!/usr/bin/env bash
# Try every path that this machine's GPUs allow, on a random Llama, with no network. See check_node.py.
set -euo pipefail
cd "$(dirname "$0")/.."
# It installs nothing, so that it runs on a node with no network.
[ -n "${VIRTUAL_ENV:-}" ] || export PATH="$PWD/.venv/bin:$PATH"
exec python scripts/check_node.py "$@"
