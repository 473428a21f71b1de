#!/usr/bin/env bash
# Tests the Python package with transformers, Ray and FAISS, and the HTTP API with its clients and a browser.
# Arguments go to pytest.
# It runs under the newest transformers, and then under the oldest that pyproject.toml allows.
# An interpreter from FOVEA_PYTHON is not ours to change, so it is tested once, as it is.
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

need_fovea
need_if_offered chromium-driver chromium # Ubuntu has them only as a snap
need_python integrations
cd "$root"
[[ -z ${FOVEA_PYTHON:-} ]] || exec "$python" -m pytest -q tests/integrations "$@"

# test_under REQUIREMENT [PYTEST_ARGUMENT...]
test_under() {
    "$python" -m pip install -q --disable-pip-version-check --upgrade "$1" >&2 || return
    say "Testing under transformers $("$python" -m pip show transformers | sed -n 's/^Version: //p')"
    "$python" -m pytest -q tests/integrations "${@:2}"
}

oldest=$(sed -n 's/.*"transformers>=\([0-9.]*\)".*/\1/p' pyproject.toml)
status=0
test_under transformers "$@" || status=$?
test_under "transformers==$oldest" "$@" || status=$?
exit $status
