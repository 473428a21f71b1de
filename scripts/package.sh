#!/usr/bin/env bash
# Makes a .deb, a tarball and the Python wheels.
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

out=$root/build-packages
rebuild=true
for argument; do
    case $argument in
    -h | --help)
        cat <<'END'
usage: ./run package [--no-build] [FOLDER]

Builds for every supported GPU, then puts a .deb, a tarball and two wheels in FOLDER (default: build-packages).
  --no-build   take the build folder (FOVEA_BUILD) as it is
END
        exit
        ;;
    --no-build) rebuild=false ;;
    -*) die "unknown option $argument; see ./run package --help" ;;
    *) out=$(realpath -m "$argument") ;;
    esac
done

umask 022
need_packages dpkg-dev file
need_python package
! $rebuild || "$root/scripts/build.sh"
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
mkdir -p "$out"

# The tarball is the bundle, which carries its small libraries, with the headers and the manual added.
name=fovea-$("$FOVEA_BUILD/bin/fovea" --version | cut -d' ' -f2)-linux-$(uname -m)
"$root/scripts/bundle.sh" --no-build "$stage/$name"
(cd "$root/packaging/wheel" && FOVEA_BUILD=$stage/$name "$python" -m hatchling build --target wheel --directory "$out")
cmake --install "$FOVEA_BUILD" --prefix "$stage/$name" --component data >/dev/null
tar -C "$stage" --owner=0 --group=0 -czf "$out/$name.tar.gz" "$name"

if command -v dpkg >/dev/null; then
    cpack --config "$FOVEA_BUILD/CPackConfig.cmake" -B "$stage" >/dev/null
    mv "$stage"/*.deb "$out"
fi
(cd "$root" && "$python" -m hatchling build --target wheel --directory "$out")
say "Packaged in $out"
