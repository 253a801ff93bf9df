"""Messages between a supervisor and its guardians, which run the same Python."""

import marshal
import sys
import time
lazy from typing import Any

if sys.platform == "linux":
    _CLOCK = time.CLOCK_BOOTTIME
else:
    _CLOCK = time.CLOCK_MONOTONIC


def shared_clock() -> float:
    """A clock that all processes share, that never steps, and that runs on through sleep."""
    return time.clock_gettime(_CLOCK)


def pack(*message: Any) -> bytes:
    body = marshal.dumps(message)
    return len(body).to_bytes(4) + body


def unpack(buffer: bytearray) -> tuple[Any, ...] | None:
    """Take the first message off the buffer, if all of it is there."""
    end = 4 + int.from_bytes(buffer[:4])
    if len(buffer) < end:
        return None
    message: tuple[Any, ...] = marshal.loads(buffer[4:end])
    del buffer[:end]
    return message
