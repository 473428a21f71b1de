"""Embeds a folder or bucket of pictures on a Ray cluster, one server for each actor, into Parquet.

python ray_embed.py facebook/dinov2-small photos vectors --actors 8 --gpus 1 --cpus 12
"""

import argparse

import ray

from fovea.ray import Embedder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("pictures")
    parser.add_argument("out")
    parser.add_argument("--actors", type=int, default=1)
    parser.add_argument("--gpus", type=float, default=0, help="for each actor")
    parser.add_argument("--cpus", type=int, default=1, help="for each actor; leave some to read and write")
    args = parser.parse_args()

    settings: dict[str, object] = {"device": "cpu", "threads": args.cpus, "decode_threads": 1}
    if args.gpus:
        settings = {"device": "cuda", "decode_threads": args.cpus}
    ray.data.read_binary_files(args.pictures, include_paths=True).map_batches(
        Embedder,
        fn_constructor_args=(args.model,),
        fn_constructor_kwargs={"settings": settings, "normalize": True, "dtype": "f16"},
        batch_format="pyarrow",
        batch_size=1024,
        compute=ray.data.ActorPoolStrategy(size=args.actors),
        num_cpus=args.cpus,
        num_gpus=args.gpus,
    ).write_parquet(args.out)


if __name__ == "__main__":
    main()
