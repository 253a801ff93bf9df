"""What passes between a task and a person: questions, answers and other messages."""

from collections.abc import Sequence

from msgspec.structs import replace

from outlive.graph import leases
from outlive.graph.completion import unblock
from outlive.graph.lookup import require
from outlive.model import rules
from outlive.model.errors import InvalidArguments, TaskStateError
from outlive.model.state import Message, Outcome, Record, State
from outlive.model.values import MAX_MESSAGE, MAX_REASON, check_name, quoted, storable
from outlive.store.records.graph import MESSAGES
from outlive.store.session import Tx, event


def check_message(text: object, field: str = "the message") -> str:
    return check_name(text, field, MAX_MESSAGE)


def of(tx: Tx, state: State) -> list[Message]:
    """A task's messages, oldest first."""
    return (MESSAGES.get(tx, state.id) or []) if state.messages else []


def answers(tx: Tx, state: State, question: str) -> list[str]:
    return [message.text for message in of(tx, state) if message.question == question]


def add(
    tx: Tx, states: Sequence[State], text: str, actor: str, question: str | None = None
) -> list[State]:
    """Give locked tasks a message. The caller saves the states that this returns."""
    message, facts = Message(text, actor, tx.now(), question), {"text": storable(text)}
    earlier = MESSAGES.some(tx, [state.id for state in states])
    MESSAGES.put_many(tx, {s.id: [*earlier.get(s.id, ()), message] for s in states})
    tx.ledger.append([event(message.time, "message", state, actor, facts) for state in states])
    return [replace(state, messages=state.messages + 1) for state in states]


def ask(tx: Tx, record: Record, question: str) -> str | None:
    """The answer to a holder's question. If there is none yet, its attempt ends and it is held."""
    question, state = check_name(question, "the question", MAX_REASON), record.state
    if given := answers(tx, state, question):
        return given[-1]
    if state.lease is not None:
        leases.end(tx, [(record, asking(question))])
        return None
    state = replace(rules.hold(state, "question", asking(question).reason), question=question)
    tx.ledger.save([state])
    facts = {"hold": state.hold, "hold_kind": state.hold_kind, "question": question}
    tx.log("held", state, state.owner or rules.ENGINE, facts)
    return None


def asking(question: str) -> Outcome:
    """How an attempt ends when it has a question."""
    return Outcome("parked", f"it asks: {question}", question=question)


def answer(tx: Tx, task: str, text: str, actor: str) -> Record:
    """Store the answer, and release the task unless it is held for another reason too."""
    record = require(tx, task)
    spec, state = record.spec, record.state
    if state.hold_kind != "question" and state.question is None:
        step = "`outlive retry -m` sends it a message" if state.hold else "see `outlive status`"
        raise TaskStateError(f"task {spec.name} has asked nothing; {step}")
    if spec.approve and rules.lacks_work(state):
        raise TaskStateError(f"task {spec.name} cannot be answered yet: {state.hold}")
    if spec.approve and text.lower() not in ("yes", "no"):
        raise InvalidArguments(f"an approval is answered yes or no, not {quoted(text)}")
    question = spec.subject if spec.approve else state.question or state.hold
    state = replace(add(tx, [state], text, actor, question)[0], question=None)
    if spec.approve:
        return Record(spec, _decide(tx, state, text.lower() == "yes", actor))
    if state.hold_kind == "question":
        state = rules.release(Record(spec, state))
        tx.log("retried", state, actor)
    tx.ledger.save([state])
    return Record(spec, state)


def _decide(tx: Tx, state: State, approved: bool, actor: str) -> State:
    if not approved:
        state = rules.hold(state, "question", f"{actor} answered no")
        tx.ledger.save([state])
        return state
    state = rules.close(state, actor)
    tx.ledger.save([state])
    tx.log("completed", state, actor, {"approved": True})
    unblock(tx, [state])
    return state
