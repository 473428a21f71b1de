#!/usr/bin/env bash
# usage: program.sh FOLDER
# Makes FOLDER, with what the wheel holds of a bundle. Unless FOVEA_BUILD is one, it builds for this machine.
FOVEA_BUILD=${FOVEA_BUILD:-$(dirname "$0")/../../build-wheel}
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../../scripts/common.sh"

if is_bundle "$FOVEA_BUILD"; then
    cp -a "$FOVEA_BUILD" "$1"
else
    FOVEA_CUDA_ARCHS=${FOVEA_CUDA_ARCHS:-$(local_cuda_archs)}
    cuda=ON
    [[ -n $FOVEA_CUDA_ARCHS ]] || cuda=OFF
    build "$FOVEA_BUILD" -DFOVEA_TESTS=OFF "-DFOVEA_CUDA=$cuda"
    "$root/scripts/bundle.sh" --no-build "$1"
fi
# A wheel cannot hold the C libraries' symbolic links, and the program does not load them.
rm -f "$1"/lib/libfovea*.so* "$1"/bin/fovea-check*
