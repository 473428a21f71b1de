#!/usr/bin/env bash
# Usage: tests/fuzz/run.sh [SECONDS [FUZZER...]]
# Builds the fuzzers with Clang, and runs each for SECONDS, side by side. Without SECONDS, each makes a fixed
# number of runs from a fixed seed, as CI does. Copy a finding to tests/fuzz/findings/FUZZER/ to make it a test.
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../../scripts/common.sh"
cd "$root"

folder=$FOVEA_BUILD-fuzz
need_packages clang libclang-rt-dev libheif-examples
need_if_offered libjxl-tools
need_heif_plugins aomenc x265
need_python test
configure "$folder" -DCMAKE_C_COMPILER=clang -DFOVEA_CUDA=OFF -DFOVEA_SANITIZE=fuzzer-no-link,address,undefined
cmake --build "$folder" --parallel "$(nproc)" --target fuzzers >&2
"$python" -m tests.fuzz.seeds "$folder/seeds"

fuzzers=("${@:2}")
((${#fuzzers[@]})) || mapfile -t fuzzers < <(ls "$folder/seeds")
if (($#)); then
    corpus=$folder/corpus length=("-max_total_time=$1")
else
    corpus=$folder/corpus-seeded length=(-seed=1 -runs=10000)
    rm -rf "$corpus"
fi

fuzz() {
    local log=$folder/$1.log TIMEFORMAT='%0R s, %0U + %0S s of CPU' words=()
    mkdir -p "$corpus/$1"
    [[ ! -f $folder/seeds/$1/.words ]] || words=("-dict=$folder/seeds/$1/.words")
    if { time "$folder/bin/fuzz_$1" "${length[@]}" "${words[@]}" -timeout=120 -rss_limit_mb=2048 \
        -print_final_stats=1 "-artifact_prefix=$folder/$1-" "$corpus/$1" "$folder/seeds/$1"; } &>"$log"; then
        echo "$1: $(sed -n 's/^stat::number_of_executed_units: *//p' "$log") runs, $(tail -n 1 "$log")"
    else
        tail -n 60 "$log"
        echo "$1: FAILED; see $log"
        return 1
    fi
}

started=()
for name in "${fuzzers[@]}"; do
    fuzz "$name" &
    started+=($!)
done
status=0
for job in "${started[@]}"; do
    wait "$job" || status=1
done
exit $status
