#!/usr/bin/env bash
# Times fovea and its peers side by side; see tools/bench.
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

need_fovea
need_python peers
PYTHONPATH=$root${PYTHONPATH:+:$PYTHONPATH} exec "$python" -m tools.bench "$@"
