#!/usr/bin/env bash
# Cross-compiles fovea-check for 64-bit Arm, and checks the NEON kernels under qemu. Arguments replace --quick.
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../../scripts/common.sh"

need_packages cmake ninja-build pkg-config gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
folder=$FOVEA_BUILD-neon
cmake -S "$root/tools/check/emulated" -B "$folder" -GNinja --log-level=WARNING -DFOVEA_WERROR=ON \
    -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc
cmake --build "$folder" --parallel "$(nproc)"
qemu-aarch64 -L /usr/aarch64-linux-gnu "$folder/bin/fovea-check" --kernels neon --precision fp32 "${@:---quick}"
# This core lacks the dot product.
qemu-aarch64 -cpu cortex-a72 -L /usr/aarch64-linux-gnu "$folder/bin/fovea-check" --kernels neon --precision fp32 \
    --only int8 "${@:---quick}"
