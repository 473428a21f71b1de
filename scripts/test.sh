#!/usr/bin/env bash
# Runs the tests that need no PyTorch, GPU or network. Given arguments, runs only pytest, with them.
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

need_fovea
need_python test
if ! is_bundle "$FOVEA_BUILD"; then
    need_packages ffmpeg groff-base libheif-examples # the tests make their videos and HEIF files with these
    need_heif_plugins aomenc x265
fi
cd "$root"
export TSAN_OPTIONS="${TSAN_OPTIONS:-} suppressions=$root/tests/support/tsan.supp" # libzmq is not instrumented
if (($# == 0)) && ! is_bundle "$FOVEA_BUILD"; then
    ctest --test-dir "$FOVEA_BUILD" --output-on-failure --no-tests=error --parallel "$(nproc)"
fi
(($#)) || set -- --numprocesses auto --maxprocesses 4
exec "$python" -m pytest -q "$@"
