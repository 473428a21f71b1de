"""JPEG bytes to RGB pixels on the device with torchvision, which uses nvJPEG on a GPU."""

from pathlib import Path

from torchvision.io import ImageReadMode, decode_jpeg, read_file

from tools.bench.peers.timing import Measure, wall_ms

BATCH = 32


def torchvision(device: str, rows: dict[str, list[Path]], alone: str) -> Measure:
    """Pictures a second for each row's photos, but for the row `alone`, the milliseconds for one call."""

    def measure_row(name: str) -> float:
        files = [read_file(str(path)) for path in rows[name]]
        batch = files if name == alone else files * -(-BATCH // len(files))
        ms = wall_ms(device, lambda: decode_jpeg(batch, ImageReadMode.RGB, device), runs=3, warm_up=1)
        return ms if name == alone else len(batch) * 1e3 / ms

    return lambda: {name: measure_row(name) for name in rows}
