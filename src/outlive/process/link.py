"""This process's end of one guardian."""

import os
import select
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from importlib.util import find_spec
from typing import Any

from outlive.process.guardian.wire import pack, unpack

# Without site-packages, Python starts in a few milliseconds. They are added for a late psutil.
_START = "import sys; sys.path += sys.argv[2:]; from guardian.main import main; main(sys.argv[1])"


class GuardianGone(Exception):
    pass


class GuardianLink:
    """Any thread may `send`. Only the one that runs its job may `receive`."""

    def __init__(self, freeze_lock: str, life_lock: int, env: dict[str, str]) -> None:
        psutil = find_spec("psutil")
        assert psutil is not None and psutil.origin is not None
        folders = [os.path.dirname(__file__), os.path.dirname(os.path.dirname(psutil.origin))]
        self._socket, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", _START, freeze_lock, *folders],
                stdin=theirs.fileno(),
                stdout=life_lock,
                env=env,
                start_new_session=True,  # out of reach of Ctrl-C, and of a kill of our group
            )
        self._inbox = bytearray()
        self._mutex = threading.Lock()

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def is_behind(self) -> bool:
        """Whether so much waits for the guardian to read it that `send` may soon block."""
        with self._mutex:
            if self._socket.fileno() < 0:
                return False
            poll = select.poll()
            poll.register(self._socket, select.POLLOUT)
            return not poll.poll(0)

    def send(self, *messages: tuple[Any, ...]) -> None:
        """If the guardian is gone, `receive` says so."""
        with self._mutex, suppress(OSError):
            self._socket.sendall(b"".join(pack(*message) for message in messages))

    def receive(self) -> tuple[Any, ...]:
        while (message := unpack(self._inbox)) is None:
            try:
                data = self._socket.recv(1 << 16)
            except OSError:
                data = b""
            if not data:
                self._process.wait()
                raise GuardianGone
            self._inbox += data
        return message

    def close(self) -> None:
        """Returns when the guardian, and so every process under it, is gone."""
        with self._mutex:
            self._socket.close()
        self._process.wait()
