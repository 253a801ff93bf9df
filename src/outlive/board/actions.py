"""What a person can do from the page. Each is the operation behind the command of that name."""

from typing import NamedTuple

from msgspec import Struct

from outlive.graph import Graph
from outlive.landing.git import listed
from outlive.model.errors import TaskStateError
from outlive.model.reasons import headline
from outlive.run import decisions
from outlive.run.decisions import Caller


class DecisionReply(NamedTuple):
    """How a decision ended."""

    text: str
    settled: bool = True  # it left nothing for a person to do


class _Action(Struct, tag_field="action", tag=str.lower, forbid_unknown_fields=True):
    pass


class _OnTask(_Action):
    id: str
    text: str = ""  # a reason, a message or an answer
    epoch: int | None = None  # the attempt that the page was showing

    def check_current(self, graph: Graph) -> None:
        """Refuse a click that was meant for an earlier attempt, such as the second of two."""
        record = graph.entry(self.id).record
        if self.epoch not in (None, record.state.epoch):
            raise TaskStateError(f"task {record.spec.name} has run again since; look at it first")

    @property
    def said(self) -> list[str]:
        """The text, as the argument of an operation for which it is optional."""
        return [self.text] if self.text.strip() else []


class Hold(_OnTask):
    def do(self, graph: Graph, by: str) -> None:
        graph.hold(self.id, *self.said, by=by)


class Skip(_OnTask):
    def do(self, graph: Graph, by: str) -> None:
        graph.skip(self.id, *self.said, by=by)


class Retry(_OnTask):
    fresh: bool = False

    def do(self, graph: Graph, by: str) -> None:
        with graph.transaction():
            self.check_current(graph)
            graph.retry(self.id, *self.said, fresh=self.fresh, by=by)


class Answer(_OnTask):
    def do(self, graph: Graph, by: str) -> None:
        with graph.transaction():
            self.check_current(graph)
            graph.answer(self.id, self.text, by=by)


class Redo(_OnTask):
    downstream: bool = False

    def do(self, graph: Graph, by: str) -> None:
        graph.redo(self.id, *self.said, downstream=self.downstream, by=by)


class Reject(_OnTask):
    downstream: bool = False

    def title(self, graph: Graph) -> str:
        return f"Reject {graph.entry(self.id).record.spec.name}"

    def decide(self, graph: Graph, caller: Caller) -> DecisionReply:
        done = decisions.reject(
            graph, self.id, self.text, downstream=self.downstream, caller=caller
        )
        reverted = f", and reverted on {done.branch} as {done.commit[:8]}" if done.commit else ""
        held = f" Held, since they wait for it: {listed(done.held)}." if done.held else ""
        return DecisionReply(f"Rejected {listed(done.tasks)}{reverted}.{held}")


class Land(_OnTask):
    def title(self, graph: Graph) -> str:
        return f"Land {graph.entry(self.id).record.spec.name}"

    def decide(self, graph: Graph, caller: Caller) -> DecisionReply:
        self.check_current(graph)
        done = decisions.land(graph, self.id, caller=caller)
        if not done.commit:
            return DecisionReply("It is done, and changed nothing.")
        return DecisionReply(f"Landed on {done.branch} as {done.commit[:8]}.")


class Sync(_Action):
    plan: str  # "" for the tasks that have none

    def title(self, graph: Graph) -> str:
        return f"Sync {self.plan}".strip()

    def decide(self, graph: Graph, caller: Caller) -> DecisionReply:
        done = decisions.sync(graph, self.plan, caller=caller)
        if done.mend:
            problem = headline(done.problem or "")
            mend = f"The plan's agent is to mend the merge, as task {done.mend[:8]}."
            return DecisionReply(f"It {problem}. {mend}" if problem else mend, settled=False)
        if not done.commit:
            return DecisionReply(f"{done.branch} is up to date.")
        return DecisionReply(f"Merged into {done.branch} as {done.commit[:8]}.")


class Dismiss(_Action):
    number: int  # of a decision


Deciding = Reject | Land | Sync
Action = Hold | Skip | Retry | Answer | Redo | Deciding | Dismiss
