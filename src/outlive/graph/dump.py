"""A whole graph as a stream of lines, which both an export and a migration are made of.

Lines come in the order of `Line`, and those of one kind in the order of their keys. Numbers are
kept, since documents refer to events by number. Edges follow from the tasks.
"""

from collections.abc import Iterator
from typing import Annotated

from msgspec import Meta, Raw, Struct, json

from outlive.agents import Agent
from outlive.model.state import State
from outlive.model.task import Spec
from outlive.store.ledger import STEP, Ledger
from outlive.store.tables import every_row

Number = Annotated[int, Meta(ge=0, le=2**53)]


# A misspelt field must not be dropped in silence.
class _Spec(Spec, frozen=True, forbid_unknown_fields=True):
    pass


class _State(State, frozen=True, forbid_unknown_fields=True):
    pass


class _Line(Struct, tag_field="type", forbid_unknown_fields=True):
    pass


class TaskLine(_Line, tag="task"):
    spec: _Spec
    state: _State


class PayloadLine(_Line, tag="payload"):
    task: Number
    name: Annotated[str, Meta(pattern=f"^(checkpoint$|result$|{STEP})")]
    value: Raw


class EventLine(_Line, tag="event"):
    seq: Number
    time: float
    kind: str
    task: Number | None
    task_id: str | None
    epoch: Number
    actor: str
    data: Raw


class AgentLine(_Line, tag="agent"):
    agent: Agent


class CognitionLine(_Line, tag="cognition"):
    agent: str
    part: Number
    value: Raw


class DocumentLine(_Line, tag="document"):
    kind: str
    name: str
    value: Raw


Line = TaskLine | PayloadLine | EventLine | AgentLine | CognitionLine | DocumentLine

_spec = json.Decoder(_Spec).decode
_state = json.Decoder(_State).decode
_agent = json.Decoder(Agent).decode


def dump(ledger: Ledger) -> Iterator[Line]:
    db = ledger.db
    for _, spec, state in every_row(db, "tasks"):
        yield TaskLine(_spec(spec), _state(state))
    for task, name, doc in every_row(db, "payloads"):
        yield PayloadLine(task, name, Raw(doc))
    for row in every_row(db, "events"):
        yield EventLine(*row[:-1], Raw(row[-1]))  # type: ignore[call-arg]
    for _, doc in every_row(db, "agents"):
        yield AgentLine(_agent(doc))
    for agent, part, doc in every_row(db, "cognition"):
        yield CognitionLine(agent, part, Raw(doc))
    for kind, name, doc in every_row(db, "documents"):
        if kind != "store":  # a store's notes to itself
            yield DocumentLine(kind, name, Raw(doc))
