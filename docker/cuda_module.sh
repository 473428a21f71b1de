#!/usr/bin/env bash
# usage: cuda_module.sh PREFIX
# Puts the CUDA module, and the only library of the toolkit that it loads, where an installed fovea looks.
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../scripts/common.sh"

configure "$FOVEA_BUILD" -DFOVEA_TESTS=OFF
cmake --build "$FOVEA_BUILD" --target fovea_module_cuda
install -D --strip -t "$1/lib/fovea" "$FOVEA_BUILD/lib/fovea/cuda.so"

shopt -s nullglob
install -D -m 644 -t "$1/cuda/lib64" /usr/local/cuda/lib64/libcublasLt.so.[0-9][0-9]
