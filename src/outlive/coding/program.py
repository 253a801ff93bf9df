"""A coding agent's program: check its sandbox, start one process, and say how that ended."""

import os
import re
import shlex
from collections.abc import Callable
from importlib.util import find_spec

from msgspec import Struct, json

from outlive.attempt import Halt
from outlive.attempt.command import program_in
from outlive.attempt.endings import TRY_LATER
from outlive.coding.acp import BridgeOrder
from outlive.coding.permissions import Access, Mode
from outlive.coding.preset import Preset, fill
from outlive.coding.stream import Stream, Trouble, is_account_trouble
from outlive.model.errors import InvalidArguments, needs_extra
from outlive.model.task import id_for
from outlive.model.values import storable
from outlive.process import Exit, Job

_FOR_THE_SERVER = ("OUTLIVE_", "PG", "PYTHON")
_USAGE_ERROR = re.compile(
    r"^.*\b(unknown|unexpected|unrecognized|invalid) (option|argument|flag|value)s?\b.*",
    re.I | re.M,
)
_HELP_LINE = re.compile(r"^ +(-\w, )?--\w[\w-]* ", re.M)
_PROBE_SECONDS = 60


class AgentRequest(Struct, frozen=True):
    prompt: str
    access: Access
    model: str | None = None
    conversation: str | None = None  # to resume
    dollars: float | None = None  # that it may spend
    shell: bool = False  # --allow-shell


class AgentReply(Struct, frozen=True):
    stream: Stream
    exit: Exit
    trouble: Trouble | None
    message: str  # about the trouble, or about an exit status that is not 0


class Program:
    """Several threads may use one. A relative path to its command starts at `checkout`."""

    def __init__(self, name: str, preset: Preset, checkout: str) -> None:
        self.name, self.preset, self.checkout = name, preset, checkout
        self._command = program_in(checkout, preset.command)
        self._mode: Mode | None = None
        self._has_begun = False  # in this run, so its command line is known to be good

    def require(self, model: str | None, *, tools: bool) -> None:
        """Refuse a job that it could not do. Only a task needs the task tools' server."""
        if model and not (self.preset.model_args or self.preset.bridged):
            raise InvalidArguments(f"{self.name} has no model_args, so it cannot be given a model")
        for module, extra in self.preset.needs:
            if (tools or extra != "mcp") and find_spec(module) is None:
                raise InvalidArguments(needs_extra(self.name, extra))

    def mode(self, job: Job, notice: Callable[[str], None]) -> Mode:
        """How it is confined for a task. The first call finds out, and tells what is amiss."""
        if self._mode is None:
            self._mode = self._find_mode(job, notice)
        return self._mode

    def prepare_to_read(self, job: Job) -> None:
        """A program with no allow-list reads through commands, so it needs its sandbox."""
        if "command" not in self.preset.takes:
            self.mode(job, job.note)

    def _find_mode(self, job: Job, notice: Callable[[str], None]) -> Mode:
        preset, why = self.preset, "has no sandbox that Outlive can use"
        if preset.sandbox_args:
            failure = self._try_sandbox(job)
            if failure is None:
                return "sandbox"
            why = f"cannot start its sandbox ({failure})"
            if "command" not in preset.takes:
                raise Halt(
                    f"{self.name} {why}, and can run no command without it. Update it, install "
                    "bubblewrap, or give sandbox_args in its profile"
                )
        if "command" in preset.takes:
            notice(f"{self.name} {why}. It may run a list of usual commands, unconfined, as you.")
        return "list"

    def _try_sandbox(self, job: Job) -> str | None:
        if self.preset.probe is None:
            return None
        argv = self.preset.probe(self._command)
        env, idle = self.preset.env, _PROBE_SECONDS
        exit = job.run(argv, cwd=self.checkout, env=env, timed=False, idle=idle, logged=False)
        if not exit.started and argv[0] == self._command[0]:
            raise Halt(f"{self.name} cannot work: {_missing(exit)}")
        if not exit.started:
            return f"{argv[0]} is not installed"
        last = exit.output.rpartition("\n")[2] or f"exit status {exit.code}"
        return storable(last, 300) if exit.code else None

    def run(
        self,
        job: Job,
        request: AgentRequest,
        stream: Stream,
        on_output: Callable[[], None] = lambda: None,
    ) -> AgentReply:
        """The caller makes the `stream`, so that it can count what a cancelled process used."""
        argv, env = self._command_line(job, request)
        transcript = ""

        def log(text: str) -> None:
            nonlocal transcript
            if text:
                transcript = (transcript + text)[-4000:]
                job.write(text)

        def read(data: bytes) -> None:
            log(stream.feed(data))
            on_output()

        try:
            folder = request.access.folder
            exit = job.run(argv, cwd=folder, env=env, stdin=request.prompt, on_output=read)
        finally:
            log(stream.close())
            job.log_tail = storable(transcript) or job.log_tail
        stream.read_errors(exit.stderr)
        self._has_begun |= stream.began
        return AgentReply(stream, exit, *self._trouble(stream, exit))

    def _command_line(self, job: Job, request: AgentRequest) -> tuple[list[str], dict[str, str]]:
        preset, access = self.preset, request.access
        setup = preset.set_up(access, job, os.environ | preset.env)
        variables = server_variables(job)
        values = setup.values | {
            "variables": json.encode(variables).decode(),
            "model": request.model or "",
            "dollars": f"{request.dollars or 0:.4f}",
            "conversation": request.conversation or id_for(None),
        }
        by_mode = {
            "sandbox": preset.work_args + preset.sandbox_args,
            "list": preset.work_args,
            "read": preset.read_only_args,
        }
        commands = (fill(preset.command_args, {"command": each}) for each in access.commands)
        tools = (fill(preset.tool_args, {"tool": each}) for each in access.tools)
        argv = [
            *self._command,
            *fill(preset.args + preset.access_args + by_mode[access.mode], values),
            *fill(preset.model_args if request.model else (), values),
            *(word for words in (*commands, *tools) for word in words),
            *(preset.shell_args if request.shell else ()),
            *fill((preset.budget_args if request.dollars else ()) + preset.extra_args, values),
            *fill(preset.resume_args if request.conversation else preset.start_args, values),
        ]
        if preset.bridged:
            model = None if preset.model_args else request.model
            argv = BridgeOrder(argv, access, variables, model, request.conversation).command_line()
        return argv, setup.login | preset.env | setup.env

    def _trouble(self, stream: Stream, exit: Exit) -> tuple[Trouble | None, str]:
        if not exit.started:
            return "broken", _missing(exit)
        by_status: dict[int, Trouble] = {TRY_LATER: "limited", **self.preset.exits}
        trouble = by_status.get(exit.code) or stream.trouble
        if trouble == "limited" and stream.lifts is None and is_account_trouble(stream.complaint):
            trouble = "broken"
        if stream.complaint or not exit.code or (exit.signal and not trouble):
            return trouble, stream.complaint
        text = exit.stderr if stream.structured and stream.began else exit.output
        usage = None if stream.began else self._usage_error(text)
        message = usage or "\n".join(text.splitlines()[-5:])
        # With no conversation, nothing here is a model's words, and no task is the cause.
        if not stream.began and (usage or is_account_trouble(text[-2000:])):
            trouble = "broken"
        if not (stream.began or self._has_begun or trouble):
            trouble = "broken"
        return trouble, storable(message, 2000) or f"it exited with status {exit.code}"

    def _usage_error(self, text: str) -> str | None:
        """Some programs name no flag, or bury its name under pages of help."""
        if found := _USAGE_ERROR.search(text):
            return found[0]
        if len(_HELP_LINE.findall(text)) < 3:
            return None
        extra = shlex.join(self.preset.extra_args)
        own = f" (its extra_args are {extra})" if extra else ""
        return f"it rejected a flag and printed its help; check its version and its profile{own}"


def server_variables(job: Job) -> list[str]:
    """The names that `outlive mcp` needs from the environment. One that is unset does no harm."""
    names = {*os.environ, *job.env, "OUTLIVE_WORKSPACE", "OUTLIVE_STORE"}
    return sorted(name for name in names if name.startswith(_FOR_THE_SERVER))


def _missing(exit: Exit) -> str:
    return f"{exit.stderr}; install it, or set its command in outlive.toml"
