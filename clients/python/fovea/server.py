"""A server of one's own, as a child process."""

from __future__ import annotations

import importlib.util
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


def _find_program(program: str | os.PathLike[str] | None) -> str:
    """The package fovea-server goes before the PATH, which lacks an environment that was not activated."""
    if program is None and importlib.util.find_spec("fovea_server"):
        program = importlib.import_module("fovea_server").PROGRAM
    if not (path := shutil.which(program or "fovea")):
        raise FileNotFoundError(
            f"{program or 'fovea'} was not found: install the server's wheel, or give its path as `program`"
        )
    return path


def _setting(value: object) -> str:
    if isinstance(value, (list, tuple)):
        return ",".join(map(str, value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def _relay(lines: IO[str], addresses: Future[tuple[str, str | None]]) -> None:
    last: deque[str] = deque(maxlen=3)
    api = None
    with lines:
        for line in lines:
            last.append(line.rstrip())
            log.info("%s", last[-1])
            if announced := re.search(r"API on (http://[^\s\",]+)", line):
                api = announced[1]
            if not addresses.done() and (ready := re.search(r"ready on ([^\s\",]+)", line)):
                addresses.set_result((ready[1], api))
    if not addresses.done():
        addresses.set_exception(Unavailable("the server did not start: " + "\n".join(last)))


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

    `settings` are the keys of the configuration file, such as `text_tower=True` or `models=[...]`. `api=True`
    serves the HTTP API on a free loopback port too. The log goes to the logger "fovea.server".
    """

    endpoint: str
    """For `Client`."""
    api: str | None
    """The HTTP API's address, as in http://127.0.0.1:8000, if it has one."""

    def __init__(
        self,
        model: str | os.PathLike[str] | None = None,
        *,
        program: str | os.PathLike[str] | None = None,
        **settings: object,
    ) -> None:
        command = [_find_program(program), "serve", "--log-level", "info"]
        if model is not None:
            command += ["--model", os.fspath(model)]
        if api := settings.pop("api", None):
            settings["api"] = "127.0.0.1:0" if api is True else api
        if config := settings.pop("config", None):
            command += ["--config", str(config)]
        for key, value in {"bind": "tcp://127.0.0.1:0", **settings}.items():
            command += ["--set", f"{key}={_setting(value)}"]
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
        addresses: Future[tuple[str, str | None]] = Future()
        threading.Thread(target=_relay, args=(self.process.stderr, addresses), daemon=True).start()
        try:
            self.endpoint, self.api = addresses.result()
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
