"""A server of one's own, as a child process."""

from __future__ import annotations

import logging
import os
import re
import shutil
import subprocess
import threading
import weakref
from collections import deque
from concurrent.futures import Future
from typing import IO, TYPE_CHECKING

from .errors import Unavailable

if TYPE_CHECKING:
    from typing_extensions import Self

log = logging.getLogger("fovea.server")

_STOP_TIMEOUT_S = 30
# The shell becomes the server, and leaves a watcher that ends their process group when our pipe closes.
# So a parent that is killed leaves no server holding the GPU.
_TETHER = 'exec 3<&0; (read -r _ <&3; kill 0) 2>/dev/null & exec "$@" 3<&- </dev/null'


def _relay(lines: IO[str], endpoint: Future[str]) -> None:
    last: deque[str] = deque(maxlen=3)
    with lines:
        for line in lines:
            last.append(line.rstrip())
            log.info("%s", last[-1])
            if not endpoint.done() and (ready := re.search(r"ready on ([^\s\",]+)", line)):
                endpoint.set_result(ready[1])
    if not endpoint.done():
        endpoint.set_exception(Unavailable("the server did not start: " + "\n".join(last)))


def _stop(process: subprocess.Popen[str], parent: int) -> None:
    if os.getpid() != parent:
        return
    process.terminate()
    try:
        process.wait(_STOP_TIMEOUT_S)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
    if process.stdin:
        process.stdin.close()


class Server:
    """Runs `fovea serve` on a free loopback port, and waits until it is ready. It ends with this process.

    `settings` are the keys of the configuration file. The log goes to the logger "fovea.server".
    """

    def __init__(
        self, model: str | os.PathLike[str], *, program: str | os.PathLike[str] = "fovea", **settings: object
    ) -> None:
        if not (path := shutil.which(program)):
            raise FileNotFoundError(f"{program} was not found: install it, or give its path as `program`")
        command = [path, "serve", "--model", os.fspath(model), "--log-level", "info"]
        if config := settings.pop("config", None):
            command += ["--config", str(config)]
        for key, value in {"bind": "tcp://127.0.0.1:0", **settings}.items():
            command += ["--set", f"{key}={str(value).lower() if isinstance(value, bool) else value}"]
        self.process = subprocess.Popen(
            ["/bin/sh", "-c", _TETHER, "sh", *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            start_new_session=True,
        )
        self._stop = weakref.finalize(self, _stop, self.process, os.getpid())
        endpoint: Future[str] = Future()
        threading.Thread(target=_relay, args=(self.process.stderr, endpoint), daemon=True).start()
        try:
            self.endpoint = endpoint.result()
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Waits until the requests that it has admitted are answered."""
        self._stop()
