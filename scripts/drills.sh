#!/usr/bin/env bash
# Overloads, starves and breaks a server of its own; see tools/drills.
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

need_fovea
need_python test
PYTHONPATH=$root${PYTHONPATH:+:$PYTHONPATH} exec "$python" -m tools.drills "$@"
