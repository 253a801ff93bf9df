"""A job's output, in two files that together never pass a size."""

import os

OLDER = ".1"
TAIL_BYTES = 4096


class Log:
    def __init__(self, path: str, cap: int) -> None:
        self._path = path
        self._half = max(1, cap // 2)
        self._fd = -1
        self._size = 0
        self.tail = b""

    def write(self, data: bytes) -> None:
        self.tail = (self.tail + data[-TAIL_BYTES:])[-TAIL_BYTES:]
        try:
            while data:
                if self._size >= self._half:
                    self.close()
                    self._size = 0
                    os.replace(self._path, self._path + OLDER)
                if self._fd < 0:  # only now, so that a silent job costs no file
                    flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW
                    self._fd = os.open(self._path, flags, 0o600)
                written = os.write(self._fd, data[: self._half - self._size])
                self._size += written
                data = data[written:]
        except OSError:
            return  # a full disk loses output, which is better than losing the work

    def close(self) -> None:
        if self._fd >= 0:
            os.close(self._fd)
        self._fd = -1
