"""Acting on a signal before it takes its usual effect, from any thread.

Only the main thread may set a signal's handler, and a worker often runs in another. Any thread may
ask `faulthandler` to write to a file when a signal comes, so the file here is a pipe.
"""

import faulthandler
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

_SETTLE = 0.02


class _Watch:
    def __init__(self, number: signal.Signals, usual: object) -> None:
        self._number, self._usual = number, usual
        self.reset()

    def reset(self) -> None:
        self._mutex = threading.Lock()
        self._actions: list[Callable[[], None]] = []
        self._pipe: int | None = None

    @contextmanager
    def first(self, action: Callable[[], None]) -> Iterator[None]:
        """Inside this block the signal runs `action` first, unless the program handles it."""
        try:
            with self._mutex:
                self._actions.append(action)
                if self._pipe is None and signal.getsignal(self._number) == self._usual:
                    self._start()
            yield
        finally:
            with self._mutex:
                with suppress(ValueError):
                    self._actions.remove(action)
                if not self._actions:
                    self.stop()

    def stop(self) -> None:
        if (pipe := self._unregister()) is not None:
            os.close(pipe)

    def _unregister(self) -> int | None:
        pipe, self._pipe = self._pipe, None
        # A handler of the program's may have replaced ours.
        if pipe is not None and signal.getsignal(self._number) == self._usual:
            faulthandler.unregister(self._number)
        return pipe

    def _start(self) -> None:
        heard, self._pipe = os.pipe()
        os.set_blocking(self._pipe, False)
        faulthandler.register(self._number, self._pipe, all_threads=False)
        signal.siginterrupt(self._number, True)  # or a wait would resume unseen by Python
        threading.Thread(
            target=self._listen, args=[heard], name="outlive-signal", daemon=True
        ).start()

    def _listen(self, heard: int) -> None:
        with open(heard, "rb", buffering=0) as pipe:
            if not pipe.read(1):
                return
            with self._mutex:
                self._mute()  # so that a second signal does not wait for the actions
                try:
                    for action in self._actions:
                        action()
                finally:
                    self._send_again()

    def _mute(self) -> None:
        """`faulthandler` may still be writing, so no other file may ever get the pipe's number."""
        if (pipe := self._unregister()) is not None:
            with suppress(OSError), open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), pipe, inheritable=False)

    def _send_again(self) -> None:
        if self._usual == signal.SIG_DFL:
            os.kill(os.getpid(), self._number)
        else:
            # The first signal woke the main thread, and Python misses one that comes just as a
            # wait resumes, or that another thread takes while `faulthandler` is still writing.
            time.sleep(_SETTLE)
            signal.pthread_kill(threading.main_thread().ident or 0, self._number)


on_interrupt = _Watch(signal.SIGINT, signal.default_int_handler)
on_terminate = _Watch(signal.SIGTERM, signal.SIG_DFL)


class _Forking(threading.local):
    """A signal to a forked child must not be heard by its parent, however soon it comes."""

    def before(self) -> None:
        self.mask = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM))

    def after(self) -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, self.mask)

    def in_child(self) -> None:
        for watch in (on_interrupt, on_terminate):
            watch.stop()
            watch.reset()
        self.after()


_forking = _Forking()
os.register_at_fork(
    before=_forking.before, after_in_parent=_forking.after, after_in_child=_forking.in_child
)
