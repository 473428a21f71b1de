"""What "decode":"fast" saves on a CPU, and how far it moves pooled vectors.

PYTHONPATH=clients/python python -m tools.measure.fast_decode MODEL PHOTO...

The time is the CPU time of the server's decoding threads, which also resize, so other load hardly changes it.
"""

import argparse
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

import fovea
from tests.support.program import PROGRAM


def decoding_ms(server: fovea.Server) -> float:
    threads = Path(f"/proc/{server.process.pid}/task").iterdir()
    decoders = [thread for thread in threads if (thread / "comm").read_text() == "fovea-decode\n"]
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in decoders) / 1e6


def embed(
    server: fovea.Server, client: fovea.Client, photo: Path, decode: Literal["exact", "fast"]
) -> tuple[float, NDArray[np.float32]]:
    before = decoding_ms(server)
    vector = client.embed(photo, decode=decode, output="pooled", normalize=True).numpy()
    return decoding_ms(server) - before, vector


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("photos", nargs="+", type=Path)
    parser.add_argument("--runs", type=int, default=7, help="of which the quickest counts")
    given = parser.parse_args()

    rows = {}
    with (
        fovea.Server(given.model, program=PROGRAM, device="cpu") as server,
        fovea.Client(server.endpoint) as client,
    ):
        for photo in given.photos:
            runs = [
                (embed(server, client, photo, "exact"), embed(server, client, photo, "fast"))
                for _ in range(given.runs)
            ]
            exact_ms = min(exact[0] for exact, _ in runs)
            fast_ms = min(fast[0] for _, fast in runs)
            (_, exact), (_, fast) = runs[0]
            rows[photo.name] = (exact_ms, fast_ms, float(exact @ fast))
    rows["mean"] = tuple(np.mean(list(rows.values()), axis=0))
    for name, (exact_ms, fast_ms, cosine) in rows.items():
        times = f"{exact_ms:6.1f} ms exact {fast_ms:6.1f} ms fast {exact_ms / fast_ms:5.2f} x"
        print(f"{name:32} {times}  cosine {cosine:.5f}")


if __name__ == "__main__":
    main()
