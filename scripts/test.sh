#!/usr/bin/env bash
# Runs the tests that need no PyTorch, GPU or network. Given arguments, runs only pytest, with them.
# Where the variable CI is set, a skip is a failure unless tests/support/skips.py expects it.
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

need_fovea
need_python test
if ! is_bundle "$FOVEA_BUILD"; then
    need_packages curl ffmpeg groff-base libheif-examples # the tests make their inputs with these
    need_packages binutils patchelf # for the wheel
    need_heif_plugins aomenc x265
    need_if_offered libjxl-tools
fi
cd "$root"
export TSAN_OPTIONS="${TSAN_OPTIONS:-} suppressions=$root/tests/support/tsan.supp" # libzmq is not instrumented
export OPENBLAS_NUM_THREADS=1 # NumPy's idle threads spin, and the tests' arrays are tiny
(($# == 0)) || exec "$python" -m pytest -q "$@"

# There is a worker to spare because many tests wait for a server. With work stealing, a file's tests mostly
# stay on one worker, and so share their fixtures.
pytest=("$python" -m pytest -q --numprocesses $(($(nproc) + 1)) --maxprocesses 8 --dist worksteal)
! is_bundle "$FOVEA_BUILD" || exec "${pytest[@]}"

# The two suites run side by side, so that neither leaves a core idle. ctest's report is shown last.
ctest --test-dir "$FOVEA_BUILD" --output-on-failure --no-tests=error --parallel "$(nproc)" \
    &>"$FOVEA_BUILD/ctest.log" &
ctest=$!
trap 'kill "$ctest" 2>/dev/null' EXIT # a job in the background ignores Ctrl-C
failed=()
"${pytest[@]}" || failed+=(pytest)
wait "$ctest" || failed+=(ctest)
trap - EXIT
cat "$FOVEA_BUILD/ctest.log"

# cmocka reports a skip only in its output, which ctest hides for a program that passes.
if grep -F '[  SKIPPED ]' "$FOVEA_BUILD/Testing/Temporary/LastTest.log" && [[ -n ${CI:-} ]]; then
    failed+=("a skip in ctest, where CI expects none")
fi
((${#failed[@]} == 0)) || die "failed: ${failed[*]}"
