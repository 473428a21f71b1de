#!/usr/bin/env bash
# Compares fovea with transformers, live. See --help.
# `tests [PYTEST...]` runs the comparisons that are pytest files instead: video and quantized checkpoints.
# `tokenizers [MODEL...]` compares token ids.
# `dense [--help]` compares sizes, layers, logits and crops. Without arguments, that follows the rest.
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

need_fovea
need_python peers
cd "$root"
[[ ${1:-} != tests ]] || exec "$python" -m pytest -q tests/parity "${@:2}"
[[ ${1:-} != tokenizers ]] || exec "$python" -m tools.parity.tokenizers --build "$FOVEA_BUILD" "${@:2}"
[[ ${1:-} != dense ]] || exec "$python" -m tools.parity.dense --build "$FOVEA_BUILD" "${@:2}"
[[ $# == 0 ]] || exec "$python" -m tools.parity --build "$FOVEA_BUILD" "$@"
status=0
for module in tools.parity tools.parity.dense; do
    "$python" -m "$module" --build "$FOVEA_BUILD" || status=1
done
exit "$status"
