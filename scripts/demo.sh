#!/usr/bin/env bash
# Embeds photos through a server, and shows each one's nearest neighbours.
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

model=${FOVEA_MODEL:-facebook/dinov2-small}
unset FOVEA_MODEL
if [[ ${1:-} == -h || ${1:-} == --help ]]; then
    echo "usage: ./run demo [PHOTOS...]   (files or folders; without any, it draws its own pictures)"
    exit
fi
for path; do
    [[ -e $path ]] || die "$path does not exist"
done

need_fovea
need_python demo
fovea=$FOVEA_BUILD/bin/fovea
out=$FOVEA_BUILD/demo
rm -rf "$out"
mkdir -p "$out"
if (($# == 0)); then
    "$python" "$root/scripts/demo_pictures.py" "$out/pictures"
    set -- "$out/pictures"
fi

if [[ ! -d $model ]]; then
    say "fovea pull $model"
    "$fovea" pull "$model" >/dev/null || say "Going on with the cached copy, if there is one"
fi

say "fovea serve --model $model"
: >"$out/server.log"
"$fovea" serve --model "$model" --bind tcp://127.0.0.1:0 --log-level info 2>>"$out/server.log" &
server=$!
trap 'kill "$server" 2>/dev/null && wait "$server"' EXIT
until endpoint=$(grep -oPm1 'ready on \K\S+' "$out/server.log"); do
    kill -0 "$server" 2>/dev/null || die "the server did not start: $(tail -n 3 "$out/server.log")"
    sleep 0.05
done
cat "$out/server.log" >&2

say "fovea embed --server $endpoint $* --normalize --out $out/index"
"$fovea" embed --server "$endpoint" --normalize --out "$out/index" -- "$@" || (($? == 3)) # 3: some were skipped
PYTHONPATH=$root/clients/python "$python" "$root/scripts/demo_neighbours.py" "$out/index" "$out/neighbours.html"
