"""A conversation inside an attempt: resuming it, paying for it, and what its troubles mean."""

from collections.abc import Callable
from contextlib import suppress

from msgspec import Struct, ValidationError, convert, field, to_builtins
from msgspec.structs import replace

from outlive import agents
from outlive.attempt import Attempt, Halt
from outlive.attempt.endings import unsuccessful
from outlive.coding import pauses, prices, spending
from outlive.coding.budget import Budget
from outlive.coding.prices import Tokens
from outlive.coding.program import AgentReply, AgentRequest, Program
from outlive.coding.stream import Stream
from outlive.model.errors import TaskStorageError
from outlive.model.state import Outcome
from outlive.process import Exit
from outlive.store.records.coding import Usage
from outlive.store.session import Tx


class SavedConversation(Struct, frozen=True):
    """An agent's `cognitive.tool_state`."""

    conversation: str
    profile: str
    counted: Usage = Usage()  # the program's running totals when it last gave them
    unreported: dict[str, Tokens] = field(default_factory=dict)  # kept in case its supervisor dies
    estimated: float = 0.0  # dollars charged for killed processes since its last report

    def after(self, stream: Stream) -> tuple[Usage, SavedConversation]:
        """What one more process adds, and this with that counted."""
        added, counted = stream.usage.beyond(self.counted, stream.running_totals)
        estimated = self.estimated
        if estimated and added.cost:  # its total has that too, if the killed process could save it
            added, estimated = replace(added, cost=max(stream.own_cost, added.cost - estimated)), 0
        guess = prices.estimate(stream.unreported)
        estimated += guess.cost
        return added + guess, replace(self, counted=counted, unreported={}, estimated=estimated)


class Dialogue:
    """`request` has the whole prompt. The task's own conversation is `kept` for its successors."""

    def __init__(
        self,
        program: Program,
        budget: Budget,
        attempt: Attempt,
        request: AgentRequest,
        *,
        kept: bool,
    ) -> None:
        self._program, self._budget, self._attempt = program, budget, attempt
        self._request, self._kept = request, kept
        self._pause_key = pauses.key(program.name, request.model)
        self._conversation: SavedConversation | None = None
        if kept and program.preset.resumes:
            known = attempt.as_holder(lambda tx, _: agents.recall(tx, attempt.lease.owner))
            with suppress(ValidationError):
                found = convert(known.tool_state, SavedConversation)
                self._conversation = found if found.profile == program.name else None
        if self._conversation and self._conversation.unreported:
            killed = program.preset.stream()
            killed.unreported = self._conversation.unreported
            self._book(killed)

    def turn(self, further: str = "", is_done: Callable[[], bool] = lambda: False) -> AgentReply:
        """Say the whole prompt, or only something `further` to one that has heard it."""
        resuming = self._conversation is not None
        reply = self._run_on_shares(further, is_done)
        if resuming and not reply.stream.began and reply.exit.code and not reply.exit.signal:
            self._attempt.job.note("its conversation cannot be resumed, so it starts a new one")
            self._conversation = None
            reply = self._run_on_shares(further, is_done)
        if reply.stream.began and reply.trouble is None:
            self._attempt.as_holder(lambda tx, _: pauses.forget(tx, self._pause_key))
        return reply

    def ending(self, reply: AgentReply) -> Outcome | None:
        """How the attempt ends, unless the program simply stopped."""
        name = self._program.name
        if reply.trouble == "limited":
            return self.pause(reply)
        if reply.trouble == "broken":
            raise Halt(f"{name} cannot work: {reply.message}")
        if reply.trouble == "spent":
            return self.out_of_money()
        if reply.trouble == "error":
            if self._conversation:
                self._remember(None)  # it may be the cause, as when it has grown too long
            facts = {"exit": reply.exit.code}
            return Outcome("failed", f"{name} failed: {reply.message}", facts=facts)
        return unsuccessful(name, reply.exit)

    def pause(self, reply: AgentReply) -> Outcome:
        why = f"{self._pause_key} is limited: {reply.message}"
        name, model, lifts = self._program.name, self._request.model, reply.stream.lifts
        until = self._attempt.as_holder(lambda tx, _: pauses.pause(tx, name, model, why, lifts))
        # The pause keeps tasks from its profile, and another may take this one. A review must wait.
        return Outcome("deferred", why, until=0.0 if self._kept else until)

    def out_of_money(self) -> Outcome:
        self._budget.stop_for_cost()
        return Outcome("released", "the run reached its --max-cost")

    def _run_on_shares(self, further: str, is_done: Callable[[], bool]) -> AgentReply:
        """Run the program, and again for as long as it stops only for want of a share."""
        attempt, stream = self._attempt, self._program.preset.stream
        if not stream.reports_cost:
            return self._run(further, None)
        used = 0.0
        while True:
            before = attempt.facts.get("cost", 0.0)
            with self._budget.share(attempt, used) as dollars:
                if dollars == 0:
                    return AgentReply(stream(), Exit(0), "spent", "")
                reply = self._run(further, dollars)
            used = attempt.facts.get("cost", 0.0) - before
            used_it = reply.trouble == "spent" and used > 0
            if dollars is None or not used_it or self._budget.is_spent or is_done():
                return reply
            attempt.job.note("it has used its share of --max-cost, and goes on with another")

    def _run(self, further: str, dollars: float | None) -> AgentReply:
        known, preset, whole = self._conversation, self._program.preset, self._request.prompt
        prompt = further if further and known else f"{whole}\n{further}"
        resumed = known.conversation if known and preset.resumes else None
        request = replace(self._request, prompt=prompt, conversation=resumed, dollars=dollars)
        stream = preset.stream()

        def note_conversation() -> None:
            if preset.resumes and stream.conversation:
                last = self._conversation or SavedConversation("", self._program.name)
                now = replace(
                    last, conversation=stream.conversation, unreported={**stream.unreported}
                )
                if now != last:
                    self._remember(now)

        try:
            return self._program.run(self._attempt.job, request, stream, note_conversation)
        finally:
            self._book(stream)

    def _remember(self, conversation: SavedConversation | None) -> None:
        self._conversation, owner = conversation, self._attempt.lease.owner

        def remember(tx: Tx) -> None:
            state = replace(agents.recall(tx, owner), tool_state=to_builtins(conversation))
            agents.remember(tx, owner, state)

        # Not worth the agent's life: at worst, a successor starts a new conversation.
        if self._kept:
            with suppress(TaskStorageError):
                self._attempt.graph.session.run("lease", remember)

    def _book(self, stream: Stream) -> None:
        """Charge what a process that has ended added to the conversation's cost."""
        known = self._conversation
        added, after = (known or SavedConversation("", "")).after(stream)
        if added == Usage():
            return
        spending.show(self._attempt, added)

        def book(tx: Tx) -> None:
            spending.record(tx, self._attempt.spec.id, added)
            self._budget.spend(tx, added.cost)
            if known:
                self._remember(after)

        with suppress(TaskStorageError):
            self._attempt.graph.session.run("lease", book)
