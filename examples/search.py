"""Searches a folder from `fovea embed --normalize` with FAISS, by picture or by words.

    fovea embed --model google/siglip-base-patch16-224 --normalize photos --out index
    python search.py index --like photos/fox.jpg
    python search.py index --words "a fox in the snow"

Words need a CLIP or SigLIP index, whose text tower runs here through transformers.
"""

import argparse
import sys
from typing import Any

import faiss
import numpy as np

import fovea
import fovea.index


def embed_picture(path: str, endpoint: str, header: dict[str, Any]) -> Any:
    """Uses the index's options, and has the server check that the vector's fingerprint is the index's."""
    options = {key: value for key, value in header["options"].items() if key in fovea.Options.__annotations__}
    with fovea.Client(endpoint) as client:
        query = fovea.Picture(path)
        return client.embed(query, output="pooled", fingerprint=header["fingerprint"], **options).numpy()


def embed_words(words: str, name: str) -> Any:
    import torch
    import transformers

    name, _, revision = name.partition("@")
    source = {"pretrained_model_name_or_path": name, "revision": revision or "main"}
    config = transformers.AutoConfig.from_pretrained(**source)
    if config.model_type not in ("clip", "siglip", "siglip2"):
        sys.exit(f"{name} has no text tower: index with a CLIP or SigLIP model to search by words")
    # SigLIP pools the last position, so it must be padded as it was in training: to the full length.
    length = config.text_config.max_position_embeddings
    tokenizer = transformers.AutoTokenizer.from_pretrained(**source)
    tokens = tokenizer(
        words.lower(), padding="max_length", max_length=length, truncation=True, return_tensors="pt"
    )
    model = transformers.AutoModel.from_pretrained(**source, dtype=torch.float32)
    with torch.inference_mode():
        return model.get_text_features(**tokens).pooler_output[0].numpy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("index")
    query = parser.add_mutually_exclusive_group(required=True)
    query.add_argument("--like", metavar="PICTURE")
    query.add_argument("--words")
    parser.add_argument("--server", help="embeds the picture; default: one started for the purpose")
    parser.add_argument("--model", help="default: the one that the index names")
    parser.add_argument("--top", type=int, default=5)
    args = parser.parse_args()

    index = fovea.index.read(args.index)
    header = index.header
    if not index.paths or header["output"] != "pooled" or header["dtype"] not in ("f32", "f16"):
        sys.exit(f"{args.index} must hold pooled vectors, in f32 or f16")
    vectors = index.vectors.astype(np.float32)
    faiss.normalize_L2(vectors)
    searcher = faiss.IndexFlatIP(vectors.shape[1])  # exact search; faiss.index_factory has faster kinds
    searcher.add(vectors)

    model = args.model or header["model"]
    if args.words is not None:
        vector = embed_words(args.words, model)
    elif args.server:
        vector = embed_picture(args.like, args.server, header)
    else:
        with fovea.Server(model) as server:
            vector = embed_picture(args.like, server.endpoint, header)

    cosines, rows = searcher.search(vector[None] / np.linalg.norm(vector), min(args.top, len(vectors)))
    for cosine, row in zip(cosines[0], rows[0], strict=True):
        print(f"{cosine:6.3f}  " + "".join(c if c.isprintable() else "?" for c in index.paths[row]))


if __name__ == "__main__":
    try:
        main()
    except (fovea.Error, OSError, ValueError) as error:
        sys.exit(f"search.py: {error}")
