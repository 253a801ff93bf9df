"""What the graph's operations keep."""

from msgspec import Struct

from outlive.model.limits import Limit, Starts
from outlive.model.policy import RestartPolicy
from outlive.model.state import Message
from outlive.store.records import Kind


class Lineage(Struct, frozen=True, omit_defaults=True):
    restarts: int = 0
    policy: RestartPolicy | None = None  # fixed by the first charge
    charged: str | None = None  # the last agent whose death was charged with its lease,
    unspent: bool = False  # and whether that restart has yet to produce a successor


LINEAGES = Kind("lineage", Lineage)  # by the id of the first ancestor
TASKS_ADDED = Kind("agent-made", int)  # by run: how many tasks its coding agents have added
MESSAGES = Kind("messages", list[Message], of_task=True)
LIMITS = Kind("limit", Limit)  # by name
STARTS = Kind("starts", Starts)  # by a rate's name, and the host too if it counts each apart
OUSTED = Kind("ousted", list[str])  # by a pruned task's id: holders who may not know they lost it
