"""The `fovea` program, in bin/ and lib/ beside this file."""

import os
import signal
import sys
from pathlib import Path

PROGRAM = Path(__file__).parent / "bin" / "fovea"


def main() -> None:
    for number in signal.SIGPIPE, signal.SIGXFSZ:  # Python ignores them, and the program would inherit that
        signal.signal(number, signal.SIG_DFL)
    os.execv(PROGRAM, [str(PROGRAM), *sys.argv[1:]])
