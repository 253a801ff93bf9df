"""The shell tool. It is not confined, which is why it takes --allow-shell."""

import os
import selectors
import subprocess
import time
from typing import Annotated

from msgspec import Meta

from outlive.assistant.files import FolderContext
from outlive.model.values import check_name
from outlive.store import disk
from outlive.tools import Arguments

_HEAD, _TAIL = 5_000, 20_000

# Beside the command runs a watcher that kills its whole group when our pipe closes, which it does
# even if this process is killed.
_WATCHED = """
exec 3<&0 </dev/null
{ read -r _ <&3; kill -s KILL 0; } >/dev/null 2>&1 &
exec sh -c "$1" 3<&-
"""


class Command(Arguments, frozen=True):
    command: str
    timeout: Annotated[int, Meta(ge=1, le=900, description="Seconds. The default is 120.")] = 120


def shell(context: FolderContext, arguments: Command) -> str:
    """Run a command with sh in your folder, with no input. Returns its exit status and output.
    Whatever it leaves running is killed."""
    command = check_name(arguments.command, "command", 30_000)
    # Output goes to the model, and a stray `env` should not send it the keys.
    env = {name: value for name, value in os.environ.items() if not name.endswith("_API_KEY")}
    with (
        disk.storage_errors(),
        subprocess.Popen(
            ["sh", "-c", _WATCHED, "sh", command],
            cwd=context.folder,
            env=env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        ) as process,
    ):
        output = _collect(process, time.monotonic() + arguments.timeout)
        status = process.poll()
    ending = f"Killed after {arguments.timeout} s." if status is None else f"Exit status {status}."
    return f"{ending}\n{output}"


def _collect(process: subprocess.Popen[bytes], deadline: float) -> str:
    """Until the command ends, which the pipe cannot tell: a child may hold it open for ever."""
    assert process.stdout is not None
    kept, dropped = bytearray(), 0
    with selectors.DefaultSelector() as selector:
        selector.register(process.stdout, selectors.EVENT_READ)
        ended = False
        while not ended and time.monotonic() < deadline:
            ended = process.poll() is not None  # one more read then empties the pipe
            if selector.select(0 if ended else 0.02):
                chunk = os.read(process.stdout.fileno(), 1 << 20)
                if not chunk:
                    selector.unregister(process.stdout)
                kept += chunk
                dropped += max(0, len(kept) - _HEAD - _TAIL)
                del kept[_HEAD:-_TAIL]
    if dropped:
        kept[_HEAD:_HEAD] = f"\n[cut: {dropped:,} bytes]\n".encode()
    return kept.decode(errors="replace")
