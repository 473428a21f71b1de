"""A network camera for tests: just enough of an RTSP server, on loopback, to send H.264 over TCP."""

import base64
import itertools
import re
import socket
import struct
import threading
from contextlib import suppress
from pathlib import Path

SDP = "v=0\r\ns=test\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=control:video\r\n"
ANSWERS = {
    "DESCRIBE": f"Content-Type: application/sdp\r\nContent-Length: {len(SDP)}\r\n\r\n{SDP}",
    "SETUP": "Session: 1\r\nTransport: RTP/AVP/TCP;unicast;interleaved=0-1\r\n\r\n",
}
PERIOD = 0.02  # seconds between frames


def coded_frames(path: Path) -> list[list[bytes]]:
    """The NAL units of each frame of a raw H.264 file, whose frames have one slice each."""
    frames: list[list[bytes]] = [[]]
    for unit in re.split(b"\0?\0\0\1", path.read_bytes())[1:]:
        frames[-1].append(unit)
        if unit[0] & 31 in (1, 5):
            frames.append([])
    return frames[:-1]


class Camera:
    """Holds its port from the start, but refuses connections until `switch_on`. It repeats `frames`."""

    def __init__(self, frames: list[list[bytes]], login: str = "") -> None:
        self.frames, self.login = frames, login
        self.listener = socket.socket()
        self.listener.bind(("127.0.0.1", 0))
        self.host = f"127.0.0.1:{self.listener.getsockname()[1]}"
        self.url = f"rtsp://{self.host}/main"
        self.connections: list[socket.socket] = []
        self.silenced: set[socket.socket] = set()
        self.threads: list[threading.Thread] = []
        self.closed = threading.Event()
        self.sent = 0  # frames

    def switch_on(self) -> "Camera":
        self.listener.listen()
        self.threads.append(threading.Thread(target=self._accept))
        self.threads[-1].start()
        return self

    def fall_silent(self) -> None:
        """The present connections stay open, and carry nothing more."""
        self.silenced |= set(self.connections)

    def hang_up(self) -> None:
        for connection in self.connections:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.closed.set()
        with suppress(OSError):
            self.listener.shutdown(socket.SHUT_RDWR)
        for thread in self.threads:  # the first accepts, and may add others until it ends
            self.hang_up()
            thread.join()
        for each in (self.listener, *self.connections):
            each.close()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                self.connections.append(self.listener.accept()[0])
                self.threads.append(threading.Thread(target=self._serve, args=self.connections[-1:]))
                self.threads[-1].start()

    def _serve(self, connection: socket.socket) -> None:
        with suppress(OSError), connection.makefile(newline="\r\n") as lines:
            while request := "".join(itertools.takewhile(str.strip, lines)):
                method, number = request.split()[0], re.findall(r"CSeq: \d+", request)[0]
                admitted = base64.b64encode(self.login.encode()).decode() in request
                status = "200 OK" if admitted else '401 Unauthorized\r\nWWW-Authenticate: Basic realm="test"'
                rest = ANSWERS[method] if admitted and method in ANSWERS else "\r\n"
                connection.sendall(f"RTSP/1.0 {status}\r\n{number}\r\n{rest}".encode())
                if admitted and method == "PLAY":
                    self._play(connection)
                    return

    def _play(self, connection: socket.socket) -> None:
        sequence, clock = itertools.count(), itertools.count(0, round(90000 * PERIOD))
        while True:
            for frame, stamp in zip(self.frames, clock, strict=False):
                if self.closed.wait(PERIOD) or connection in self.silenced:
                    return
                for unit in frame:
                    kind = 96 | 128 * (unit is frame[-1])
                    packet = struct.pack(">BBHII", 128, kind, next(sequence) % 65536, stamp, 1) + unit
                    connection.sendall(struct.pack(">cBH", b"$", 0, len(packet)) + packet)
                self.sent += 1
