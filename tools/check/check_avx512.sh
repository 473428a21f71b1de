#!/usr/bin/env bash
# Checks the AVX-512, VNNI and AMX kernels on any CPU with AVX2, over stand-ins for their instructions.
# Arguments replace --quick.
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../../scripts/common.sh"

need_packages build-essential cmake ninja-build pkg-config libsimde-dev
folder=$FOVEA_BUILD-avx512
cmake -S "$root/tools/check/emulated" -B "$folder" -GNinja --log-level=WARNING
cmake --build "$folder" --parallel "$(nproc)"
"$folder/bin/fovea-check" --kernels avx512 "${@:---quick}"
"$folder/bin/fovea-check" --kernels amx --precision bf16 "${@:---quick}"
"$folder/bin/fovea-check" --kernels avx2 --precision fp32 --only int8 "${@:---quick}"
FOVEA_WITHOUT_VNNI=1 "$folder/bin/fovea-check" --kernels avx512 --precision fp32 --only int8 "${@:---quick}"
