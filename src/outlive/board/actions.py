"""What a person can do from the page. Each is the operation behind the command of that name."""

from msgspec import Struct

from outlive.graph import Graph
from outlive.model.errors import TaskStateError


class _OnTask(Struct, tag_field="action", tag=str.lower, forbid_unknown_fields=True):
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


Action = Hold | Skip | Retry | Answer | Redo
