#!/usr/bin/env bash
# Makes a relocatable folder with the programs, the library, the modules and their small libraries.
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

limit_bytes=20000000
# Left to the system: the C and C++ runtimes; NVIDIA's libraries; TLS, which needs its security updates; and
# what is too large. A module whose library is missing only costs the feature that it provides.
runtime='ld-linux.*|lib(c|m|dl|rt|pthread|resolv|mvec|gcc_s|stdc\+\+)'
nvidia='lib(cuda|cudart|cublas|cublasLt|nvidia-.*)'
large='lib(gnutls|ssl|crypto|curl.*|heif|jxl|av(codec|format|util)|sw(scale|resample))'

usage() {
    cat <<'END'
usage: ./run bundle [--no-build] [FOLDER]

Builds for every supported GPU, then fills FOLDER (default: build-bundle).
  --no-build   take the build folder (FOVEA_BUILD) as it is
END
}

# copy_with_libraries SOURCE TARGET PATH_TO_LIB
copy_with_libraries() {
    local source=$1 target=$2 rpath=\$ORIGIN$3 name path
    install -D "$source" "$target"
    strip --strip-unneeded "$target"
    for name in $(patchelf --print-needed "$source"); do
        [[ ! $name =~ ^($nvidia)\.so || $rpath == *cuda* ]] || rpath+=:/usr/local/cuda/lib64
        [[ ! $name =~ ^($runtime|$nvidia|$large)\.so && ! -e $stage/lib/$name ]] || continue
        path=$(ldd "$source" | sed -n "s|^\s*$name => \(/.*\) (0x.*|\1|p")
        [[ -n $path ]] || die "$source needs $name, which is not installed"
        copy_with_libraries "$path" "$stage/lib/$name" ""
        libraries+=("$(basename "$(realpath "$path")")")
    done
    patchelf --set-rpath "$rpath" "$target"
}

copy_licences() {
    install -D -m 644 "$root/LICENSE" "$stage/licences/fovea"
    command -v dpkg-query >/dev/null || return 0
    local package
    for package in $(dpkg-query -S "${libraries[@]/#/*/}" 2>/dev/null | cut -d: -f1 | sort -u); do
        [[ ! -f /usr/share/doc/$package/copyright ]] || cp "/usr/share/doc/$package/copyright" "$stage/licences/$package"
    done
}

out=$root/build-bundle
rebuild=true
for argument; do
    case $argument in
    -h | --help) usage && exit ;;
    --no-build) rebuild=false ;;
    -*) die "unknown option $argument; see ./run bundle --help" ;;
    *) out=$(realpath -m "$argument") ;;
    esac
done
[[ ! -e $out || -f $out/licences/fovea || -z $(ls -A "$out") ]] || die "$out exists and is not a bundle: name another folder"

need_packages binutils patchelf
! $rebuild || "$root/scripts/build.sh"
[[ -x $FOVEA_BUILD/bin/fovea ]] || die "$FOVEA_BUILD/bin/fovea is missing: run ./run build"

mkdir -p "$(dirname "$out")"
stage=$(mktemp -d "$out.XXXXXX")
trap 'rm -rf "$stage"' EXIT
chmod 755 "$stage"
libraries=()
shopt -s nullglob
for program in fovea fovea-check fovea-check-jpeg; do
    [[ -e $FOVEA_BUILD/bin/$program ]] || continue # a build without tests has no checkers
    copy_with_libraries "$FOVEA_BUILD/bin/$program" "$stage/bin/$program" /../lib
done
for library in "$FOVEA_BUILD"/lib/libfovea*.so*; do
    if [[ -L $library ]]; then
        cp -P "$library" "$stage/lib/"
    else
        copy_with_libraries "$library" "$stage/lib/${library##*/}" ""
    fi
done
for module in "$FOVEA_BUILD"/lib/fovea/*.so; do
    copy_with_libraries "$module" "$stage/lib/fovea/${module##*/}" /..
done
copy_licences
"$stage/bin/fovea" --version >/dev/null

rm -rf "$out"
mv "$stage" "$out"
bytes=$(du -sb "$out" | cut -f1)
((bytes < limit_bytes)) || die "$out holds $bytes bytes, over the limit of $limit_bytes"
say "Bundled $((bytes / 1000)) kB in $out"
