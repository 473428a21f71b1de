"""Embeds a camera's frames as they come, and reports when the scene changes.

FFmpeg's program, or anything else, pipes raw frames in:

    ffmpeg -loglevel error -i /dev/video0 -s 640x480 -pix_fmt nv12 -f rawvideo - | python camera.py 640x480

To play a file instead, put -re before -i, or its frames arrive far faster than real time.
`fovea watch` does all this and more; the example is for programs that have the frames themselves.
"""

import argparse
import sys
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from typing import Any

import fovea


def embeddings(client: fovea.Client, width: int, height: int) -> Iterator[tuple[int, Any]]:
    """Frame numbers and vectors. Reading never waits for the model: a newer frame replaces one that waits."""
    pending: deque[tuple[int, Future[fovea.Embedding]]] = deque()
    frame_bytes, number = width * height * 3 // 2, 0
    while True:
        pixels = sys.stdin.buffer.read(frame_bytes)
        ended = len(pixels) < frame_bytes
        if not ended:
            frame = fovea.Raw(pixels, "nv12", width=width, height=height)
            future = client.submit(frame, stream="camera", fit="stretch", output="pooled", normalize=True)
            pending.append((number, future))
            number += 1
        while pending and (ended or pending[0][1].done()):
            oldest, future = pending.popleft()
            if not isinstance(future.exception(), fovea.Cancelled):
                yield oldest, future.result().numpy()
        if ended:
            return


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("size", metavar="WxH", type=lambda text: tuple(map(int, text.split("x"))))
    parser.add_argument("--server", default="tcp://127.0.0.1:5555")
    parser.add_argument("--threshold", type=float, default=0.8, help="a lower cosine is a new scene")
    args = parser.parse_args()
    if len(args.size) != 2 or any(side <= 0 or side % 2 for side in args.size):
        parser.error("the size is two even numbers, such as 640x480")

    scene, count = None, 0
    with fovea.Client(args.server) as client:
        for number, vector in embeddings(client, *args.size):
            count += 1
            if scene is None or scene @ vector < args.threshold:
                print(f"frame {number}: a new scene", flush=True)
                scene = vector
    print(f"embedded {count} frames")


if __name__ == "__main__":
    try:
        main()
    except fovea.Error as error:
        sys.exit(f"camera.py: {error}")
