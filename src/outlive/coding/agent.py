"""One attempt by a coding agent: start or resume it, remind it once, and judge how it ended."""

import os
import re
from contextlib import nullcontext, suppress
from functools import partial
from importlib.util import find_spec

from msgspec import Struct, ValidationError, convert, json, to_builtins
from msgspec.structs import replace

from outlive import agents
from outlive.attempt import Attempt, Ended, Halt
from outlive.attempt.brief import as_text
from outlive.attempt.command import program_in
from outlive.attempt.endings import TRY_LATER, unsuccessful
from outlive.coding import pauses, spending
from outlive.coding.budget import Budget
from outlive.coding.permissions import permission_args
from outlive.coding.preset import Preset, fill
from outlive.coding.settings_patch import lent
from outlive.coding.stream import Stream, Trouble
from outlive.landing.checks import Checks
from outlive.model.errors import InvalidArguments, TaskStorageError, needs_extra
from outlive.model.state import Guard, Outcome, Terms
from outlive.model.task import id_for
from outlive.model.values import storable, to_json
from outlive.process import Exit
from outlive.settings import ProfileSettings, RunSettings
from outlive.store.records.coding import Usage
from outlive.store.session import Tx

_FOR_THE_SERVER = ("OUTLIVE_", "PG", "PYTHON")
_USAGE_ERROR = re.compile(
    r"^.*\b(unknown|unexpected|unrecognized|invalid) (option|argument|flag|value)s?\b.*",
    re.I | re.M,
)
_HOW_TO_FINISH = (
    "When the work is done, call the Outlive tool complete_task with task_id {id} and a short "
    "result for those who come after you. Only that counts, and only a call made from now on. If "
    "you cannot do the task, do not call it: say what stands in the way."
)


class Conversation(Struct, frozen=True):
    """An agent's `cognitive.tool_state`."""

    conversation: str
    profile: str
    counted: Usage = Usage()  # the program's running totals when it last gave them


class CodingAgent:
    """A Worker."""

    def __init__(
        self,
        name: str,
        preset: Preset,
        profile: ProfileSettings,
        settings: RunSettings,
        budget: Budget,
    ) -> None:
        module, extra = preset.needs
        if find_spec(module) is None:
            raise InvalidArguments(needs_extra(name, extra))
        self.name, self.preset, self.settings, self.budget = name, preset, settings, budget
        self.checks = Checks(settings)
        self.model = settings.model or profile.model
        self.allow = (*settings.allow, *profile.allow)
        self.has_begun = False  # in this run, so its command line is known to be good

    def terms(self, usual: Terms) -> Terms:
        settings = self.settings
        guard = Guard(self.budget.run_id, settings.max_new_tasks, settings.max_depth)
        return replace(usual, retries=usual.policy.max_restarts, guard=guard)

    def work(self, attempt: Attempt, folder: str) -> Outcome:
        # OUTLIVE_STORE may be unset, which is harmless in a list of names.
        names = {*os.environ, *attempt.job.env, "OUTLIVE_WORKSPACE", "OUTLIVE_STORE"}
        variables = sorted(name for name in names if name.startswith(_FOR_THE_SERVER))
        file, workspace = self.preset.mcp_file, attempt.graph.workspace
        try:
            with lent(workspace, folder, file, variables) if file else nullcontext():
                return _Talk(self, attempt, folder, variables).conduct()
        except InvalidArguments as error:
            return Outcome("gave_up", storable(str(error)))


class _Talk:
    def __init__(
        self, agent: CodingAgent, attempt: Attempt, folder: str, variables: list[str]
    ) -> None:
        self._agent, self._attempt, self._folder = agent, attempt, folder
        self._preset, self._budget = agent.preset, agent.budget
        self._variables = json.encode(variables).decode()
        self._conversation: Conversation | None = None
        with suppress(ValidationError):
            found = convert(attempt.brief.cognitive.tool_state, Conversation)
            if found.profile == agent.name and self._preset.resume_args:
                self._conversation = found

    def conduct(self) -> Outcome:
        attempt = self._attempt
        denied: dict[str, None] = {}
        for reminded in (False, True):
            resuming = self._conversation is not None
            stream, exit = self._turn(reminded)
            if resuming and not stream.began and exit.started and not exit.signal:
                attempt.job.note("its conversation cannot be resumed, so it starts a new one")
                self._conversation = None
                stream, exit = self._turn(reminded)
            if outcome := self._judge(stream, exit):
                return outcome
            denied |= dict.fromkeys(stream.denied)
        reason = f"{self._agent.name} stopped twice without calling complete_task"
        if denied:
            reason += f". It was denied (see --allow): {'; '.join(denied)}"
        if stream.last_words:
            reason += f". Its last words: {' '.join(stream.last_words.split())}"
        return Outcome("gave_up", storable(reason), facts={"denied": [*denied]} if denied else None)

    def _turn(self, reminded: bool) -> tuple[Stream, Exit]:
        """Run the program, and again for as long as it stops only for want of a share."""
        attempt = self._attempt
        if reminded:
            attempt.job.note("reminding it to call complete_task")
        if not self._preset.stream.reports_cost:
            return self._run(reminded, None)
        wait = partial(attempt.job.wait, 0.2)
        used = 0.0
        while True:
            before = attempt.facts.get("cost", 0.0)
            with self._budget.share(used, wait) as dollars:
                if dollars == 0:
                    raise Ended(self._out_of_money())
                stream, exit = self._run(reminded, dollars)
            used = attempt.facts.get("cost", 0.0) - before
            used_it = stream.trouble == "spent" and used > 0
            if dollars is None or not used_it or self._budget.is_spent or self._has_reported():
                return stream, exit
            attempt.job.note("it has used its share of --max-cost, and goes on with another")

    def _run(self, reminded: bool, dollars: float | None) -> tuple[Stream, Exit]:
        attempt, stream = self._attempt, self._preset.stream()
        argv, prompt = self._argv(dollars), self._prompt(reminded)
        transcript = ""

        def log(text: str) -> None:
            nonlocal transcript
            if text:
                transcript = (transcript + text)[-4000:]
                attempt.job.write(text)

        def on_output(data: bytes) -> None:
            log(stream.feed(data))
            known = self._conversation or Conversation("", self._agent.name)
            if stream.conversation and stream.conversation != known.conversation:
                self._remember(replace(known, conversation=stream.conversation))

        try:
            exit = attempt.job.run(
                argv, cwd=self._folder, env=self._preset.env, stdin=prompt, on_output=on_output
            )
        finally:
            log(stream.close())
            attempt.job.log_tail = storable(transcript) or attempt.job.log_tail
            self._book(stream)
        self._agent.has_begun |= stream.began
        return stream, exit

    def _argv(self, dollars: float | None) -> list[str]:
        agent, preset, known = self._agent, self._preset, self._conversation
        scripts = [*filter(None, [agent.settings.setup]), *agent.checks.of(self._attempt.spec)]
        values = {
            "variables": self._variables,
            "model": agent.model or "",
            "dollars": f"{dollars or 0:.4f}",
            "conversation": known.conversation if known else id_for(None),
        }
        return [
            *program_in(agent.settings.cwd, preset.command),
            *fill(preset.args + (preset.model_args if agent.model else ()), values),
            *permission_args(preset, scripts, agent.allow),
            *(preset.shell_args if agent.settings.allow_shell else ()),
            *fill((preset.budget_args if dollars else ()) + preset.extra_args, values),
            *fill(preset.resume_args if known else preset.start_args, values),
        ]

    def _prompt(self, reminded: bool) -> str:
        """Whole even on a resume: the task may have been edited, or the first one never saved."""
        attempt, agent = self._attempt, self._agent
        finish = _HOW_TO_FINISH.format(id=attempt.spec.id)
        lapse = "You stopped without calling complete_task, so the task is not done."
        if reminded and self._conversation:
            return f"{lapse} {finish}\n"
        parts = [
            as_text(attempt.brief, attempt.notes),
            "# How to work",
            "Nobody is here to answer questions.",
        ]
        if agent.settings.worktrees:
            parts.append(
                "This folder is a git worktree of your own. Stay in it, and leave git alone: your "
                "changes are committed and merged for you. Files that git ignores are left out."
            )
        if setup := agent.settings.setup:
            parts.append(
                f"This has been run here, and can be again if dependencies change: {setup}"
            )
        parts += [f"This must pass afterwards: {check}" for check in agent.checks.of(attempt.spec)]
        return "\n".join([*parts, f"{lapse} {finish}" if reminded else finish]) + "\n"

    def _remember(self, conversation: Conversation | None) -> None:
        self._conversation, owner = conversation, self._attempt.lease.owner

        def remember(tx: Tx) -> None:
            state = replace(agents.recall(tx, owner), tool_state=to_builtins(conversation))
            agents.remember(tx, owner, state)

        # Not worth the agent's life: at worst, a successor starts a new conversation.
        with suppress(TaskStorageError):
            self._attempt.graph.session.run("lease", remember)

    def _book(self, stream: Stream) -> None:
        """Count what this process added to what the program has reported before."""
        known = self._conversation
        added, counted = stream.usage.beyond(
            known.counted if known else Usage(), stream.running_totals
        )
        if added == Usage():
            return
        spending.show(self._attempt, added)

        def book(tx: Tx) -> None:
            spending.record(tx, self._attempt.spec.id, added)
            self._budget.spend(tx, added.cost)
            if known:
                self._remember(replace(known, counted=counted))

        with suppress(TaskStorageError):
            self._attempt.graph.session.run("lease", book)

    def _judge(self, stream: Stream, exit: Exit) -> Outcome | None:
        """None if it simply stopped."""
        attempt, name = self._attempt, self._agent.name
        trouble, message = self._trouble(stream, exit)
        if trouble is None and exit.signal:
            return unsuccessful(name, exit)
        reported = self._has_reported()
        if reported and not exit.code:
            trouble = None  # it got past whatever it met
        limited = None
        if trouble == "limited":
            why = f"{name} is limited: {message}"
            until = attempt.as_holder(lambda tx, _: pauses.pause(tx, name, why, stream.lifts))
            limited = Outcome("deferred", why, until=until)
        elif stream.began and trouble is None:
            attempt.as_holder(lambda tx, _: pauses.forget(tx, name))
        # An error after it said so is no reason to pay for the work again: the gate decides.
        if reported:
            words = "" if trouble else storable(stream.last_words)
            return Outcome("completed", result=to_json(words, "the result") if words else None)
        if limited:
            return limited
        if trouble == "broken":
            raise Halt(f"{name} cannot work: {message}")
        if trouble == "spent" or (trouble is None and not exit.code and self._budget.is_spent):
            return self._out_of_money()
        if trouble == "error":
            if self._conversation:
                self._remember(None)  # it may be the cause, as when it has grown too long
            return Outcome("failed", f"{name} failed: {message}", facts={"exit": exit.code})
        return unsuccessful(name, exit)

    def _has_reported(self) -> bool:
        lease = self._attempt.as_holder(lambda _, held: held.state.lease)
        return bool(lease and lease.reported)

    def _out_of_money(self) -> Outcome:
        self._budget.stop_for_cost()
        return Outcome("released", "the run reached its --max-cost")

    def _trouble(self, stream: Stream, exit: Exit) -> tuple[Trouble | None, str]:
        if not exit.started:
            return "broken", f"{exit.stderr}; install it, or set its command in outlive.toml"
        known = ({TRY_LATER: "limited"} | self._preset.exits).get(exit.code)
        trouble: Trouble | None = known or stream.trouble  # type: ignore[assignment]
        if stream.complaint or not exit.code or (exit.signal and not trouble):
            return trouble, stream.complaint
        text = exit.stderr if stream.structured and stream.began else exit.output
        usage = None if stream.began else _USAGE_ERROR.search(text)
        if usage or not (stream.began or self._agent.has_begun or trouble):
            trouble = "broken"
        message = usage[0] if usage else "\n".join(text.splitlines()[-5:])
        return trouble, storable(message, 2000) or f"it exited with status {exit.code}"
