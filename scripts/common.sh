# shellcheck shell=bash
# What the scripts behind ./run share: system packages, Python environments and the build.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
FOVEA_BUILD=$(realpath -m "${FOVEA_BUILD:-$root/build}")
export FOVEA_BUILD

build_packages=(
    build-essential cmake ninja-build pkg-config ca-certificates openssl
    libzmq3-dev libyaml-dev libjansson-dev libsodium-dev libutf8proc-dev libmicrohttpd-dev libcurl4-openssl-dev
    libjpeg-dev libpng-dev libwebp-dev libtiff-dev libheif-dev libopenjp2-7-dev
    libavformat-dev libavcodec-dev libswscale-dev libffmpeg-nvenc-dev libcmocka-dev
)

say() {
    printf '==> %s\n' "$*" >&2
}

die() {
    printf 'error: %s\n' "$*" >&2
    exit 1
}

need_packages() {
    if ! command -v dpkg-query >/dev/null; then
        say "Not Debian or Ubuntu: assuming that you have the equivalents of $*"
        return
    fi
    local package missing=() as_root=()
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    if ((EUID != 0)); then
        command -v sudo >/dev/null || die "as root, run: apt-get install ${missing[*]}"
        as_root=(sudo)
    fi
    say "Installing ${missing[*]}"
    "${as_root[@]}" apt-get update -qq >&2
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

# For packages that older releases lack. The first stands for them all.
need_if_offered() {
    if [[ $(apt-cache show "$1" 2>/dev/null) == Package:* ]]; then # not one merely mentioned
        need_packages "$@"
    fi
}

# Newer releases keep libheif's codecs in packages of their own.
need_heif_plugins() {
    need_if_offered "${@/#/libheif-plugin-}"
}

# Sets $python to an interpreter that has scripts/requirements/$1.txt.
need_python() {
    if [[ -n ${FOVEA_PYTHON:-} ]]; then
        python=$FOVEA_PYTHON
        return
    fi
    local venv=$root/.venv-$1 wanted
    python=$venv/bin/python
    wanted=$(cat "$root"/scripts/requirements/*.txt)
    [[ -x $python && -f $venv/installed && $(<"$venv/installed") == "$wanted" ]] && return
    python3 -c 'import ensurepip, venv' 2>/dev/null || need_packages python3 python3-venv
    say "Preparing ${venv#"$root"/}"
    python3 -m venv "$venv"
    "$python" -m pip install -q --disable-pip-version-check -r "$root/scripts/requirements/$1.txt" >&2
    printf '%s\n' "$wanted" >"$venv/installed"
}

# configure FOLDER [CMAKE_OPTION...]
configure() {
    local folder=$1 options=()
    shift
    need_packages "${build_packages[@]}"
    need_heif_plugins dav1d libde265
    need_if_offered libjxl-dev libnetpbm-dev
    [[ -f $folder/CMakeCache.txt ]] || options+=(-GNinja)
    [[ -z ${FOVEA_CUDA_ARCHS:-} ]] || options+=("-DFOVEA_CUDA_ARCHS=$FOVEA_CUDA_ARCHS")
    cmake -S "$root" -B "$folder" --log-level=NOTICE "$@" "${options[@]}" >&2
}

# build FOLDER [CMAKE_OPTION...]
build() {
    configure "$@"
    say "Building in $1"
    cmake --build "$1" --parallel "$(nproc)" >&2
}

is_bundle() {
    [[ -x $1/bin/fovea && ! -f $1/CMakeCache.txt ]]
}

# The CUDA targets of this machine's cards, if it has any.
local_cuda_archs() {
    nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null |
        sed -n 's/^\([0-9]*\)\.\([0-9]\)$/\1\2/p' | sed 's/^90$/90a/' | sort -u | paste -sd';' || true
}

# Brings $FOVEA_BUILD up to date for use on this machine. A new folder skips the other GPUs' kernels.
# Without a card, any one target shows that they compile.
need_fovea() {
    if [[ -f $FOVEA_BUILD/CMakeCache.txt ]]; then
        build "$FOVEA_BUILD"
    elif ! is_bundle "$FOVEA_BUILD"; then
        local archs
        archs=$(local_cuda_archs)
        build "$FOVEA_BUILD" --no-warn-unused-cli "-DFOVEA_CUDA_ARCHS=${archs:-90a}"
    fi
}
