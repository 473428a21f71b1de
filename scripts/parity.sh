#!/usr/bin/env bash
# Compares fovea with transformers, live. See --help.
# `tests [PYTEST...]` runs the comparisons that are pytest files instead: video and quantized checkpoints.
# `tokenizers [MODEL...]` compares token ids.
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

need_fovea
need_python peers
cd "$root"
[[ ${1:-} != tests ]] || exec "$python" -m pytest -q tests/parity "${@:2}"
[[ ${1:-} != tokenizers ]] || exec "$python" -m tools.parity.tokenizers --build "$FOVEA_BUILD" "${@:2}"
exec "$python" -m tools.parity --build "$FOVEA_BUILD" "$@"
