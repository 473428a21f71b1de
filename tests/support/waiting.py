"""How tests wait, so that a slow or busy machine changes how long they take and nothing else."""

import time
from collections.abc import Callable, Iterator

PATIENCE = 60  # seconds; only a failing test waits this long


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.005)


def growing_limits(first: float) -> Iterator[float]:
    """Ever longer times in seconds, for testing one of the program's own time limits.

    Such a test needs a limit that runs out, but not before some other thing has happened, and no fixed limit
    is both short and safe. So it loops over these, and breaks once it sees that the limit was long enough.
    """
    limit = first
    while limit < PATIENCE / 2:
        yield limit
        limit *= 4
    raise AssertionError(f"no limit from {first} s to {limit / 4} s was long enough")
