#!/usr/bin/env bash
# Builds everything, for every supported GPU unless FOVEA_CUDA_ARCHS names some. Arguments go to CMake.
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

build "$FOVEA_BUILD" -UFOVEA_CUDA_ARCHS "$@"
say "Built $FOVEA_BUILD/bin/fovea"
