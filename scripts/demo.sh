#!/usr/bin/env bash
# Indexes photos through a server, and searches them.
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

usage="usage: ./run demo [--text WORDS | --like FILE] [PHOTOS...]

Without photos, it draws its own pictures. Without a query, it finds the most similar pairs.
Words take SigLIP, a download of 800 MB; otherwise it uses DINOv2, which is 90 MB."
query=(--duplicates --min-score 0.5)
model=facebook/dinov2-small
text_tower=()
photos=()
while (($#)); do
    case $1 in
    -h | --help)
        echo "$usage"
        exit
        ;;
    --text | --like)
        (($# > 1)) || die "$1 needs a value"
        query=("$1" "$2")
        shift
        ;;
    *)
        [[ -e $1 ]] || die "$1 does not exist"
        photos+=("$1")
        ;;
    esac
    shift
done
if [[ ${query[0]} == --text ]]; then
    model=google/siglip-base-patch16-224
    text_tower=(--text-tower)
fi
model=${FOVEA_MODEL:-$model}
unset FOVEA_MODEL

need_fovea
out=$FOVEA_BUILD/demo
rm -rf "$out"
mkdir -p "$out"
if ((${#photos[@]} == 0)); then
    need_python demo
    "$python" "$root/scripts/demo_pictures.py" "$out/pictures"
    photos=("$out/pictures")
fi

fovea() {
    say "fovea $(printf '%q ' "$@")"
    "$FOVEA_BUILD/bin/fovea" "$@"
}

if [[ ! -d $model ]]; then
    fovea pull "$model" "${text_tower[@]}" >/dev/null || say "Going on with the cached copy, if there is one"
fi

say "fovea serve --model $model ${text_tower[*]}"
: >"$out/server.log"
"$FOVEA_BUILD/bin/fovea" serve --model "$model" "${text_tower[@]}" --bind tcp://127.0.0.1:0 --log-level info \
    2>>"$out/server.log" &
server=$!
trap 'kill "$server" 2>/dev/null && wait "$server"' EXIT
until endpoint=$(grep -oPm1 'ready on \K\S+' "$out/server.log"); do
    kill -0 "$server" 2>/dev/null || die "the server did not start: $(tail -n 3 "$out/server.log")"
    sleep 0.05
done

# 3 says that some files were skipped.
fovea index --server "$endpoint" --num-frames 8 --out "$out/index" -- "${photos[@]}" || (($? == 3))
fovea search "$out/index" --server "$endpoint" "${query[@]}" --top 12 --html "$out/hits.html"
printf '\nThe same, with thumbnails: %s\nTo search again: %q search %q %s\n' "$out/hits.html" \
    "$FOVEA_BUILD/bin/fovea" "$out/index" "${text_tower:+--text WORDS, or }--like FILE"
