"""Hands an index to FAISS, and searches it by picture or by words.

    fovea index --model google/siglip-base-patch16-224 photos --out index
    python search.py index --like photos/fox.jpg
    python search.py index --words "a fox in the snow" --kind HNSW32

`fovea search` gives the same hits without Python. This is where to start for a collection that is too large
to scan: a real program would build its FAISS index once, and keep it with faiss.write_index.
"""

import argparse
import sys
from contextlib import ExitStack
from typing import Any

import faiss
import numpy as np

import fovea
import fovea.index


def embed(query: fovea.Picture | fovea.Text, endpoint: str, header: dict[str, Any]) -> Any:
    """Uses the index's options, and has the server check that the vector's fingerprint is the index's."""
    options = {key: value for key, value in header["options"].items() if key in fovea.Options.__annotations__}
    options |= {"output": "pooled", "normalize": True, "fingerprint": header["fingerprint"]}
    with fovea.Client(endpoint) as client:
        return client.embed(query, **options).numpy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("index")
    query = parser.add_mutually_exclusive_group(required=True)
    query.add_argument("--like", metavar="PICTURE")
    query.add_argument("--words")
    parser.add_argument("--server", help="embeds the query; default: one started for the purpose")
    parser.add_argument("--model", help="default: the one that the index names")
    parser.add_argument("--kind", default="Flat", help="as faiss.index_factory takes it; Flat is exact")
    parser.add_argument("--top", type=int, default=5)
    args = parser.parse_args()

    index = fovea.index.read(args.index)
    if not index.paths or index.header["output"] != "pooled":
        sys.exit(f"{args.index} must hold pooled vectors")
    vectors = index.floats()
    faiss.normalize_L2(vectors)
    searcher = faiss.index_factory(vectors.shape[1], args.kind, faiss.METRIC_INNER_PRODUCT)
    searcher.train(vectors)
    searcher.add(vectors)

    with ExitStack() as stack:
        model, by_words = args.model or index.header["model"], args.words is not None
        endpoint = args.server or stack.enter_context(fovea.Server(model, text_tower=by_words)).endpoint
        vector = embed(
            fovea.Text(args.words) if by_words else fovea.Picture(args.like), endpoint, index.header
        )

    cosines, rows = searcher.search(np.array([vector]), min(args.top, len(vectors)))
    for cosine, row in zip(cosines[0], rows[0], strict=True):
        if row >= 0:  # an approximate index may find fewer
            print(f"{cosine:6.3f}  " + "".join(c if c.isprintable() else "?" for c in index.paths[row]))


if __name__ == "__main__":
    try:
        main()
    except (fovea.Error, OSError, ValueError) as error:
        sys.exit(f"search.py: {error}")
