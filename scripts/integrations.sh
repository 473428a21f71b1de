#!/usr/bin/env bash
# Tests the Python package with transformers, Ray and FAISS. Arguments go to pytest.
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

need_fovea
need_python integrations
cd "$root"
exec "$python" -m pytest -q tests/integrations "$@"
