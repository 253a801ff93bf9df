"""The file operations that durability rests on. Nothing else writes a file that must survive."""

import errno
import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
lazy import ctypes

from outlive.model.errors import TaskStorageError

_UNSUPPORTED = (errno.ENOSYS, errno.ENOTSUP, errno.ENOTTY, errno.EINVAL)
_VOLUME_FULL_SYNC_AND_WAIT = 3


def write(path: str, data: bytes) -> None:
    """Create or empty a file and fill it. It is not durable until it and its folder are synced."""
    flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW
    fd = os.open(path, flags, 0o600)
    try:
        rest = memoryview(data)
        while rest:
            rest = rest[os.write(fd, rest) :]
    finally:
        os.close(fd)


def sync(path: str) -> None:
    """Sync a file or a folder. Never call it again after a failure: it would falsely succeed."""
    fd = os.open(path, os.O_RDONLY)
    try:
        _flush(fd)
    finally:
        os.close(fd)


def sync_file_system(path: str) -> None:
    """Sync all that anyone has written on the file system that holds this file or folder."""
    libc = _libc()
    fd = os.open(path, os.O_RDONLY)
    try:
        if hasattr(libc, "syncfs"):
            failed = libc.syncfs(fd) and ctypes.get_errno()
        elif hasattr(libc, "fsync_volume_np"):  # macOS
            failed = libc.fsync_volume_np(fd, _VOLUME_FULL_SYNC_AND_WAIT)
        else:
            failed = errno.ENOSYS
        if failed in _UNSUPPORTED:
            os.sync()
            _flush(fd)
        elif failed:
            raise OSError(failed, os.strerror(failed), path)
    finally:
        os.close(fd)


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def _flush(fd: int) -> None:
    """On macOS, `fsync` alone leaves the data in the drive's cache."""
    if (full_sync := getattr(fcntl, "F_FULLFSYNC", None)) is not None:
        try:
            fcntl.fcntl(fd, full_sync)
            return
        except OSError as error:
            if error.errno not in _UNSUPPORTED:
                raise
    os.fsync(fd)


def rename(source: str, target: str) -> None:
    os.replace(source, target)


def remove(path: str) -> None:
    try:
        os.unlink(path)
    except FileNotFoundError:
        return


def make_folder(path: str) -> None:
    try:
        os.mkdir(path, 0o700)
    except FileExistsError:
        return
    sync(os.path.dirname(path))


def replace(path: str, data: bytes, *, private: bool = True, executable: bool = False) -> None:
    """Durably give a file these bytes, all at once. One that is not `private` keeps its mode."""
    folder, name = os.path.split(path)
    temporary = os.path.join(folder, f".{name}.{os.urandom(4).hex()}.new")
    with blaming(path):
        write(temporary, data)
    if executable:
        os.chmod(temporary, 0o700)
    elif not private:
        os.chmod(temporary, _usual_mode(path))
    sync(temporary)
    rename(temporary, path)
    sync(folder)


def _usual_mode(path: str) -> int:
    try:
        return os.stat(path).st_mode & 0o777
    except FileNotFoundError:
        umask = os.umask(0o077)  # the only way to read it
        os.umask(umask)
        return 0o666 & ~umask


def failure(error: OSError) -> TaskStorageError:
    return TaskStorageError(f"{error.filename or 'the workspace'}: {error.strerror or error}")


@contextmanager
def blaming(path: str) -> Iterator[None]:
    """An error names the file that was wanted, and not the temporary one beside it."""
    try:
        yield
    except OSError as error:
        error.filename = path
        raise


@contextmanager
def storage_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise failure(error) from error
