"""A coding agent at a task: brief it, remind it once, and judge how it ended."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from msgspec.structs import replace

from outlive.attempt import Attempt, Ended
from outlive.attempt.borrowed import lent
from outlive.attempt.brief import as_text
from outlive.coding import instructions
from outlive.coding.budget import Budget
from outlive.coding.dialogue import Dialogue
from outlive.coding.permissions import Access, grant_of
from outlive.coding.preset import Preset
from outlive.coding.program import AgentReply, AgentRequest, Program, server_variables
from outlive.landing.checks import Checks
from outlive.model.errors import InvalidArguments
from outlive.model.state import Guard, Outcome, Terms
from outlive.model.values import quoted, storable, to_json
from outlive.process import Job
from outlive.settings import ProfileSettings, RunSettings

_FORMS = {
    "command": "a command",
    "rule": "a rule",
    "network": "network",
    "host": "network:HOST",
    "write": "write:FOLDER",
}
_HOST = re.compile(r"(\*\.)?\w[\w.-]*")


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
        self.name, self.preset, self.settings, self.budget = name, preset, settings, budget
        self.model = settings.model or profile.model
        self._program = Program(name, preset, settings.cwd)
        self._program.require(self.model, tools=True)
        self._checks = Checks(settings)
        if why := next(filter(None, map(self.why_unusable, profile.allow)), None):
            raise InvalidArguments(why)
        usable = (entry for entry in settings.allow if not self.why_unusable(entry))
        self._allow = (*usable, *profile.allow)
        for entry in self._allow:
            _check_grant(entry, settings.cwd)

    def why_unusable(self, entry: str) -> str | None:
        """Why an entry of `allow` would have no effect on this agent, if it would not."""
        if grant_of(entry)[0] in self.preset.takes:
            return None
        forms = ", ".join(_FORMS[form] for form in self.preset.takes)
        instead = f"it takes only: {forms}" if forms else "--allow-shell lets it run any command"
        return f"allowing {quoted(entry)} has no effect on {self.name}; {instead}"

    def prepare(self, job: Job, notice: Callable[[str], None]) -> None:
        """Before any money is spent, check its sandbox. Raises Halt if it cannot work."""
        self._program.mode(job, notice)
        for why in filter(None, map(self.why_unusable, self.settings.allow)):
            notice(f"{why[0].upper()}{why[1:]}.")

    def terms(self, usual: Terms) -> Terms:
        settings = self.settings
        guard = Guard(self.budget.run_id, settings.max_new_tasks, settings.max_depth)
        return replace(usual, retries=usual.policy.max_restarts, guard=guard)

    def work(self, attempt: Attempt, folder: str) -> Outcome:
        with self._dialogue(attempt, folder) as dialogue:
            for further in ("", instructions.reminder(attempt.spec.id)):
                if further:
                    attempt.job.note("reminding it to call complete_task")
                reply = dialogue.turn(further, partial(_has_reported, attempt))
                _note_denials(attempt, reply)
                if outcome := self._judge(attempt, dialogue, reply):
                    return outcome
        reason = f"{self.name} stopped twice without calling complete_task"
        if denied := attempt.facts.get("denied"):
            reason += f". It was denied (see --allow): {'; '.join(denied)}"
        if reply.stream.last_words:
            reason += f". Its last words: {' '.join(reply.stream.last_words.split())}"
        return Outcome("gave_up", storable(reason))

    def follow_up(self, attempt: Attempt, folder: str, question: str) -> str:
        """One more turn of the same conversation. Returns the answer, if the agent gave one."""
        with self._dialogue(attempt, folder) as dialogue:
            reply = dialogue.turn(f"{question}\nYou need not call complete_task again.\n")
            _note_denials(attempt, reply)
            if reply.trouble in ("limited", "broken") and (outcome := dialogue.ending(reply)):
                raise Ended(outcome)
        return "" if reply.trouble or reply.exit.code else storable(reply.stream.last_words)

    @contextmanager
    def _dialogue(self, attempt: Attempt, folder: str) -> Iterator[Dialogue]:
        settings, job, checks = self.settings, attempt.job, self._checks.of(attempt.spec)
        scripts = (*filter(None, [settings.setup]), *checks)
        mode = self._program.mode(job, job.note)
        access = Access(mode, folder, settings.cwd, self._allow, scripts)
        # Whole even on a resume: the task may have been edited, or the first one never saved.
        how = instructions.how_to_work(attempt.spec.id, settings, checks, self.preset, access)
        prompt = f"{as_text(attempt.brief, attempt.notes)}\n{how}"
        request = AgentRequest(
            prompt, access, attempt.model or self.model, shell=settings.allow_shell
        )
        try:
            with lent(attempt.graph.workspace, folder, self.preset.mcp_file, server_variables(job)):
                yield Dialogue(self._program, self.budget, attempt, request, kept=True)
        except InvalidArguments as error:  # the project's settings file cannot be read
            raise Ended(Outcome("gave_up", storable(str(error)))) from None

    def _judge(self, attempt: Attempt, dialogue: Dialogue, reply: AgentReply) -> Outcome | None:
        """None if it simply stopped."""
        was_killed = reply.trouble is None and reply.exit.signal
        if was_killed or not _has_reported(attempt):
            outcome = dialogue.ending(reply)
            return outcome or (dialogue.out_of_money() if self.budget.is_spent else None)
        # An error after it said so is no reason to pay for the work again: the gate decides.
        trouble = reply.trouble if reply.exit.code else None  # else it got past what it met
        if trouble == "limited":
            dialogue.pause(reply)
        words = "" if trouble else storable(reply.stream.last_words)
        return Outcome("completed", result=to_json(words, "the result") if words else None)


def _has_reported(attempt: Attempt) -> bool:
    lease = attempt.as_holder(lambda _, held: held.state.lease)
    return bool(lease and lease.reported)


def _note_denials(attempt: Attempt, reply: AgentReply) -> None:
    if denied := [*attempt.facts.get("denied", ()), *reply.stream.denied]:
        attempt.facts["denied"] = list(dict.fromkeys(denied))


def _check_grant(entry: str, checkout: str) -> None:
    form, named = grant_of(entry)
    if form == "host" and not _HOST.fullmatch(named):
        raise InvalidArguments(f"{quoted(entry)} names no host; write it as network:example.com")
    if form == "write" and not (named and os.path.isdir(os.path.join(checkout, named))):
        raise InvalidArguments(f"{quoted(entry)} names no folder that exists")
