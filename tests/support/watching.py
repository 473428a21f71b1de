"""`fovea watch` beside a test or a drill, with its results and its log as they come."""

import json
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tests.support.program import PROGRAM, environment
from tests.support.waiting import PATIENCE, wait_until

Result = dict[str, Any]


class Watch:
    def __init__(self, log: Path, command: Sequence[object]) -> None:
        pipe = subprocess.PIPE
        with log.open("w") as file:
            self.process = subprocess.Popen(
                [str(word) for word in command], stdin=pipe, stdout=pipe, stderr=file, env=environment()
            )
        self.log_path = log
        self.results: list[Result] = []
        self.reader = threading.Thread(target=self._read)

    def _read(self) -> None:
        assert self.process.stdout
        for line in self.process.stdout:
            self.results.append(json.loads(line) | {"read_at": time.time()})

    @property
    def log(self) -> str:
        return self.log_path.read_text()

    def until(self, condition: Callable[[], object]) -> None:
        wait_until(lambda: condition() or self.process.poll() is not None)
        assert condition(), self.log

    def wait_logged(self, text: str, times: int = 1) -> None:
        self.until(lambda: self.log.count(text) >= times)

    def next(self, **fields: object) -> Result:
        """The first result from now on that has these values."""
        seen = len(self.results)

        def matches() -> list[Result]:
            return [result for result in self.results[seen:] if fields.items() <= result.items()]

        self.until(matches)
        return matches()[0]

    def end(self, number: signal.Signals | None = signal.SIGINT) -> int:
        """Sends the signal, if any, and returns the exit status."""
        if number:
            self.process.send_signal(number)
        status = self.process.wait(PATIENCE)
        if self.reader.is_alive():
            self.reader.join()
        assert "Sanitizer" not in self.log, self.log
        return status


@contextmanager
def watching(
    log: Path, *arguments: object, read: bool = True, wrapper: Sequence[str] = ()
) -> Iterator[Watch]:
    """Runs it with --json. Unless `read`, nobody reads its output until `reader` is started."""
    watch = Watch(log, [*wrapper, PROGRAM, "watch", "--json", *arguments])
    with watch.process:
        if read:
            watch.reader.start()
        try:
            yield watch
        finally:
            watch.end(signal.SIGKILL)
