"""What one process prints: masked, logged or forwarded, and its ends kept for the supervisor."""

import os
import select
lazy from collections.abc import Callable

from .log import TAIL_BYTES, Log
from .mask import Mask

RESULT_BYTES = 16 * 1024


class Output:
    """With `forward`, standard output goes there and not to the log."""

    def __init__(
        self,
        out: int,
        err: int,
        log: Log | None,
        secrets: dict[bytes, bytes],
        forward: Callable[[bytes], None] | None,
    ) -> None:
        self._log, self._forward = log, forward
        self.pipes = [out, err]
        self._stdout = self._stderr = self._both = b""
        self._cut = False
        self._masks = {fd: Mask(secrets if log else {}) for fd in self.pipes}

    def ends(self) -> tuple[bool, bytes, bytes, bytes]:
        """Whether stdout was cut, then the ends of stdout, of stderr, and of both together."""
        return self._cut, self._stdout, self._stderr, self._both

    def read(self, ready: list[int]) -> bool:
        for fd in ready:
            self._keep(fd, self._masks[fd].apply(os.read(fd, 1 << 16)))
        return bool(ready)

    def drain(self) -> None:
        # Bounded, in case the pipe was handed to a process that is no descendant.
        for _ in range(64):
            if not self.read(select.select(self.pipes, [], [], 0)[0]):
                break
        for fd, mask in self._masks.items():
            self._keep(fd, mask.held)

    def _keep(self, fd: int, data: bytes) -> None:
        is_stdout = fd == self.pipes[0]
        self._both = (self._both + data)[-TAIL_BYTES:]
        if is_stdout:
            self._cut |= len(self._stdout) + len(data) > RESULT_BYTES
            self._stdout = (self._stdout + data)[-RESULT_BYTES:]
        else:
            self._stderr = (self._stderr + data)[-TAIL_BYTES:]
        if is_stdout and self._forward:  # the supervisor says what to log
            if data:
                self._forward(data)
        elif self._log is not None:
            self._log.write(data)
