"""Fill a real file system, mounted in a namespace of this test's own."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

import outlive

MOUNT = ["unshare", "--map-root-user", "--mount", "sh", "-ec"]
MOUNT += ['mount -t tmpfs -o size=1m tmpfs "$0"; exec "$@"']


@pytest.mark.parametrize("store", ["files", "sqlite"])
def test_a_full_disk_refuses_writes_and_loses_nothing(workspace, store):
    try:
        subprocess.run([*MOUNT, workspace, "true"], check=True, capture_output=True)
    except OSError, subprocess.CalledProcessError:
        pytest.skip("this machine does not allow mounting a file system")
    command = [*MOUNT, workspace, sys.executable, __file__, workspace, store]
    done = subprocess.run(command, capture_output=True, text=True, timeout=90)
    assert done.returncode == 0, done.stderr


def fill(ballast, room):
    with open(ballast, "wb", buffering=0) as file:
        with suppress(OSError):
            while True:
                file.write(bytes(4096))
        file.truncate(file.tell() - room)


def write_until_full(workspace, store):
    ballast, acknowledged = Path(workspace, "ballast"), []
    for pages in range(24):  # so that the disk runs out at each step of a write in turn
        with outlive.open(workspace, store) as graph:
            acknowledged.append(graph.create("while there is room"))
            fill(ballast, pages * 4096)
            with pytest.raises(outlive.TaskStorageError):
                while True:
                    acknowledged.append(graph.create("task", "x" * 5000))
                    acknowledged[-1] = graph.claim(acknowledged[-1].id, "alice")
            with suppress(outlive.TaskStorageError):  # settling a failed commit takes room
                assert graph.list() == acknowledged
            os.unlink(ballast)
            assert graph.list() == acknowledged
        with outlive.open(workspace) as graph:
            assert (graph.list(), graph.check()) == (acknowledged, [])


if __name__ == "__main__":
    write_until_full(*sys.argv[1:])
