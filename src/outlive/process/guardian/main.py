"""The guardian's loop. Its standard input is the socket, and its standard output the life lock.

From the supervisor                             To the supervisor
    begin  fence, rank, tag, log, cap               out   some standard output, if asked for
    postpone_freeze  until this time                exit  code, cause, the ends of its output
    take_slot   one more fence, and its rank
    free_slots
    run    a process, and its limits
    restart_timeout
    note   a line for the log
    own    a file to remove at the end
    stop   ask, wait, then kill
    revoke the same, with only a moment's wait
    kill
    end    the job is over; so says the next begin
"""

import fcntl
import os
import select
import signal
import subprocess
import time
lazy from typing import Any

from .family import MARK_FD, Family
from .fence import Fence
from .log import Log
from .mask import secrets_in
from .output import Output
from .system import adopt_orphans
from .tree import Tree
from .wire import pack, shared_clock, unpack

SOCKET = 0
LONGEST_FREEZE = 600.0
TICK = 0.25
STRAGGLE = 1.0  # for what outlasts a command by a moment, as the `tee` in `exec > >(tee log)` does
NOTICE = 2.0  # between SIGTERM and SIGKILL where there is no grace: enough for git to unlock
_BACKLOG = 1 << 20  # past this much unsent output, the agent has to wait


class SupervisorGone(Exception):
    pass


class Guardian:
    def __init__(self, freeze_lock: str) -> None:
        self._freeze_lock = freeze_lock
        self._changed: set[str] = set()  # the variables that were set for the last process
        self.secrets = secrets_in(dict(os.environb))
        self._inbox, self._outbox = bytearray(), bytearray()
        self._wakeup, woken = os.pipe()
        for fd in (SOCKET, self._wakeup, woken):
            os.set_blocking(fd, False)
        signal.set_wakeup_fd(woken, warn_on_full_buffer=False)
        # The first wakes it. The rest are handled, not ignored, so that agents do not inherit that.
        for number in (signal.SIGCHLD, signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda *_: None)
        self._job: GuardedJob | None = None
        self._request: dict[str, Any] | None = None

    def serve(self) -> None:
        try:
            while True:
                self.wait(TICK if self._job else None)
                if self._job and (request := self._request):
                    self._request = None
                    self.send("exit", *self._job.run(**request), self._job.log.tail)
                if self._job is not None:
                    self._job.give_way()
        except SupervisorGone:
            pass
        finally:
            self._end_job()

    def send(self, *message: Any) -> None:
        self._outbox += pack(*message)
        self._flush()

    def forward(self, output: bytes) -> None:
        self.send("out", output)

    def wait(self, timeout: float | None, pipes: list[int] | None = None) -> list[int]:
        """Serve the socket until something happens, and return the pipes that can be read."""
        watched = [SOCKET, self._wakeup, *(pipes if pipes and len(self._outbox) < _BACKLOG else ())]
        ready, writable, _ = select.select(watched, [SOCKET] if self._outbox else [], [], timeout)
        if writable:
            self._flush()
        if self._wakeup in ready:
            os.read(self._wakeup, 4096)
        if SOCKET in ready:
            self._receive()
        return [fd for fd in ready if fd not in (SOCKET, self._wakeup)]

    def spawn(self, argv: list[str], cwd: str, env: dict[str, str], fds: list[int]) -> int:
        """In a session of its own, or the kernel would thaw a frozen agent if this process died.

        `os.posix_spawn` cannot start one on Pythons built for an old glibc, such as conda's.
        """
        # Inheriting an environment is much cheaper than passing one.
        for name in self._changed - env.keys():
            if name in os.environ:
                os.putenv(name, os.environ[name])
            else:
                os.unsetenv(name)
        self._changed = set(env)
        for name, value in env.items():
            os.putenv(name, value)
        stdin, out, err, *kept = fds
        process = subprocess.Popen(
            argv,
            stdin=stdin,
            stdout=out,
            stderr=err,
            pass_fds=kept,
            cwd=cwd,
            start_new_session=True,
        )
        process.returncode = 0  # so that it leaves the reaping to the Tree
        return process.pid

    def freeze(self, tree: Tree) -> bool:
        """Only with the lock in hand: an agent frozen while it had it would block all."""
        try:
            lock = os.open(self._freeze_lock, os.O_RDWR)
        except FileNotFoundError:
            tree.send(signal.SIGSTOP)
            return True
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            tree.send(signal.SIGSTOP)
            return True
        except BlockingIOError:
            return False
        finally:
            os.close(lock)

    def _flush(self) -> None:
        try:
            del self._outbox[: os.write(SOCKET, self._outbox)]
        except BlockingIOError:
            return
        except OSError:
            raise SupervisorGone from None

    def _receive(self) -> None:
        try:
            data = os.read(SOCKET, 1 << 16)
        except OSError:
            data = b""
        if not data:
            raise SupervisorGone
        self._inbox += data
        while message := unpack(self._inbox):
            kind, *arguments = message
            if kind == "begin":
                self._end_job()
                self._job = GuardedJob(self, *arguments)
            elif kind == "end":
                self._end_job()
            elif kind == "run":
                self._request = arguments[0]
            elif self._job is not None:
                getattr(self._job, kind)(*arguments)

    def _end_job(self) -> None:
        if self._job is not None:
            self._job.end()
        self._job = None


class GuardedJob:
    """The processes run for one job, one after another."""

    def __init__(
        self,
        guardian: Guardian,
        fence: str,
        rank: int,
        tag: str,
        log: str,
        cap: int,
        grace: float,
        freeze_at: float,
    ) -> None:
        self._guardian = guardian
        self._fence, self._tag = Fence(fence), tag
        self._wanted = [(self._fence, rank)]
        self._taken: list[Fence] = []  # its own first, and then those of its slots
        self._grace, self._freeze_at = grace, freeze_at
        self._order = ""  # "stopped" or "killed", once the supervisor has said so
        self._tree: Tree | None = None
        self._spent = 0.0  # of the timeout, which its processes share and a freeze does not use up
        self._files: set[str] = set()
        self.log = Log(log, cap)

    def postpone_freeze(self, freeze_at: float) -> None:
        self._freeze_at = freeze_at

    def take_slot(self, fence: str, rank: int) -> None:
        self._wanted.append((Fence(fence), rank))

    def free_slots(self) -> None:
        self._wanted = [each for each in self._wanted if each[0] is self._fence]
        self._release(keep=1)

    def restart_timeout(self) -> None:
        self._spent = 0.0

    def note(self, text: bytes) -> None:
        self.log.write(text)

    def own(self, path: str) -> None:
        self._files.add(path)

    def stop(self) -> None:
        self._order = self._order or "stopped"

    def revoke(self) -> None:
        # Past its time it gets no notice: its processes are frozen, and stay so.
        if self._tree is not None and shared_clock() < self._freeze_at:
            self._tree.notice = NOTICE
        self.kill()

    def kill(self) -> None:
        self._order = "killed"

    def give_way(self) -> None:
        """Between processes. A successor must not have to wait for a stopped supervisor's `end`."""
        if self._is_superseded():
            self._order = "killed"
            self._release()

    def end(self) -> None:
        if self._tree is not None:
            self._tree.kill()
        self.log.close()
        for path in self._files:
            try:
                os.unlink(path)
            except OSError:  # the agent may have done anything to it
                continue
        self._release()

    def run(
        self,
        argv: list[str],
        cwd: str,
        env: dict[str, str],
        stdin: str,
        forward: bool,
        logged: bool,
        timeout: float | None,
        idle: float | None,
        chore: bool,
        drains: bool,
    ) -> tuple[int, str, bool, bytes, bytes, bytes]:
        """The exit code, the cause if this guardian ended it, and what `Output.ends` gives."""
        opened: list[int] = []
        try:
            try:
                if not self._wait_for_turn():
                    return 0, self._order, False, b"", b"", b""
                opened += [os.open(stdin, os.O_RDONLY), *os.pipe(), *os.pipe()]
                source, out, out_end, err, err_end = opened
                fds, family = [source, out_end, err_end], None
                if mark := self._fence.mark:
                    opened.append(os.open(mark, os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600))
                    opened.append(os.dup2(opened[-1], MARK_FD))
                    fds, family = [*fds, MARK_FD], Family.from_now(self._tag, mark)
                pid = self._guardian.spawn(argv, cwd, env, fds)
            except (OSError, ValueError) as error:
                why = str(error).encode(errors="replace")
                self.log.write(b"outlive: %b\n" % why)
                return getattr(error, "errno", None) or 0, "unstarted", False, b"", why, b""
            self._tree = tree = Tree(pid, family, NOTICE if chore else 0.0)
            for fence in self._taken:
                fence.record(pid)
            # The writing ends stay open here: only the death of the tree ends its output.
            output = Output(
                out,
                err,
                self.log if logged else None,
                self._guardian.secrets,
                self._guardian.forward if forward else None,
            )
            cause = self._watch(tree, output, timeout, idle, 0 if chore else STRAGGLE, drains)
            stragglers = not cause and tree.reap()
            tree.kill()
            self._tree = None
            output.drain()
            if stragglers and tree.ended_well and not chore:
                self.log.write(b"outlive: killed the processes that it left running\n")
            return tree.code or 0, cause, *output.ends()
        finally:
            for fd in opened:
                os.close(fd)

    def _wait_for_turn(self) -> bool:
        """Nothing starts past the time to freeze, nor without its fences."""
        while True:
            self.give_way()
            if self._order:
                return False
            if shared_clock() < self._freeze_at:
                while self._wanted and self._wanted[0][0].take(self._wanted[0][1], self._tag):
                    self._taken.append(self._wanted.pop(0)[0])
                if not self._wanted:
                    return True
            self._guardian.wait(0.005)

    def _is_superseded(self) -> bool:
        return any(fence.is_superseded() for fence in self._taken)

    def _release(self, keep: int = 0) -> None:
        while len(self._taken) > keep:
            self._taken.pop().release()

    def _watch(
        self,
        tree: Tree,
        output: Output,
        timeout: float | None,
        idle: float | None,
        straggle: float,
        drains: bool,
    ) -> str:
        heard = checked = time.monotonic()
        started = heard - self._spent
        cause, kill_at, has_told = "", None, False
        while True:
            anyone_left = tree.reap()
            now = time.monotonic()
            if timeout:
                self._spent = now - started
            # The root's end leaves the rest a moment, or after a request to stop, their grace.
            # A filter that had yet to start at the first look is found as that moment ends.
            if tree.code is not None and not cause and (kill_at is None or now >= kill_at):
                if drains and anyone_left and tree.code == 0 and tree.is_draining():
                    if not has_told:
                        self.log.write(b"outlive: waiting for a process that reads what it wrote\n")
                    kill_at, has_told = None, True
                elif kill_at is None:
                    kill_at = now + (min(straggle, self._grace) if tree.ended_well else 0)
            killed = self._order == "killed"
            if not anyone_left or (kill_at is not None and (killed or now >= kill_at)):
                return cause
            if killed:
                return "killed"
            if now - checked >= TICK:
                checked = now
                if self._is_superseded():
                    return "killed"
                if tree.family:
                    for fence in self._taken:
                        fence.record_family(tree.family)
            margin = self._freeze_at - shared_clock()
            if margin <= 0 and self._guardian.freeze(tree):
                if not self._wait_frozen():
                    return self._order or "killed"
                tree.send(signal.SIGCONT)
                frozen = time.monotonic() - now
                started, heard = started + frozen, heard + frozen
                continue
            limits = {"timeout": (started, timeout), "idle": (heard, idle)}
            left = {name: since + limit - now for name, (since, limit) in limits.items() if limit}
            overdue = next((name for name in left if left[name] <= 0), "")
            if kill_at is None and (cause := self._order or overdue):
                tree.send(signal.SIGTERM)
                tree.send(signal.SIGCONT)
                kill_at = now + self._grace
            waits = [TICK, margin, *(left.values() if kill_at is None else [kill_at - now])]
            if output.read(self._guardian.wait(max(0.002, min(waits)), output.pipes)):
                heard = time.monotonic()

    def _wait_frozen(self) -> bool:
        """Whether the freeze was put off."""
        give_up = time.monotonic() + LONGEST_FREEZE
        while not self._order and time.monotonic() < give_up and not self._is_superseded():
            if shared_clock() < self._freeze_at:
                return True
            self._guardian.wait(0.02)
        return False


def main(freeze_lock: str) -> None:
    adopt_orphans()
    Guardian(freeze_lock).serve()
    os._exit(0)
