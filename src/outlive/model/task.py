"""What a task is: the six public fields, and the fuller definition that the ledger keeps."""

from typing import Literal, get_args
lazy import uuid
lazy from hashlib import blake2b, sha1

from msgspec import Struct, json
from msgspec.structs import force_setattr, replace

from outlive.model.errors import InvalidArguments, TaskGraphError
from outlive.model.values import (
    MAX_BLOCKERS,
    MAX_INTEGER,
    MAX_ITEMS,
    MAX_SUBJECT,
    MAX_TEXT_BYTES,
    check_choice,
    check_id,
    check_integer,
    check_name,
    check_names,
    check_seconds,
    check_text,
    from_json,
    quoted,
)

Status = Literal["pending", "in_progress", "completed"]
STATUSES: tuple[Status, ...] = get_args(Status)

Runner = Literal[
    "anyone",  # any holder
    "command",  # a supervisor's shell
    "gated",  # a supervisor's agent, since there is a verify step
    "function",  # a worker that has the function
    "chore",  # the landing queue
    "person",  # nobody: it waits for an approval
]
FOR_AN_AGENT: tuple[Runner, ...] = ("anyone", "gated")  # a run gives these to its agent

# Work that landing adds. It does the first two itself, and an agent mends a sync that failed.
Chore = Literal["reject", "sync", "mend"]

# The fields that say what the work is. Work done to other values does not complete the task.
DEFINITION = ("subject", "description", "command", "verify")

# Stored ids depend on this value. It can never change.
_KEY_NAMESPACE = bytes.fromhex("7d1f4c520b7e4c0a9a556f75746c6976")


class Task(Struct, frozen=True):
    """The six fields of a task file. A Task that exists is valid."""

    id: str
    subject: str
    description: str
    status: Status
    owner: str | None
    blocked_by: tuple[str, ...]

    def __post_init__(self) -> None:
        check_id(self.id)
        # Another program may have written the file, so the limits on new tasks do not apply.
        force_setattr(self, "subject", check_name(self.subject, "subject", MAX_TEXT_BYTES))
        force_setattr(self, "description", check_text(self.description, "description"))
        check_choice(self.status, "status", STATUSES)
        if self.status != "pending":
            force_setattr(self, "owner", check_name(self.owner, "owner", MAX_TEXT_BYTES))
        elif self.owner is not None:
            raise InvalidArguments("owner must be null while a task is pending")
        force_setattr(self, "blocked_by", _check_blockers(self.id, self.blocked_by, MAX_ITEMS))


class Lane(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """All that decides who can take a task. Each lane has its own queue."""

    runner: Runner
    capability: str | None = None
    plan: str | None = None
    function: str | None = None
    uses: tuple[str, ...] = ()
    agent: str | None = None
    model: str | None = None


class Spec(Struct, frozen=True, omit_defaults=True, gc=False):
    """All that defines a task. Pass one through `checked` before storing it."""

    id: str
    subject: str
    description: str = ""
    blocked_by: tuple[str, ...] = ()
    key: str | None = None
    priority: int = 0
    capability: str | None = None
    command: str | None = None
    verify: str | None = None
    timeout: float | None = None
    retries: int | None = None  # None leaves it to the holder: 0, but more for a coding agent
    resume: Literal["auto", "manual"] = "auto"
    milestone: bool = False
    plan: str | None = None  # the plan whose run takes this task
    parent: str | None = None  # the task whose agent added this one
    depth: int = 0  # how many agents removed from a person it is
    agent: str | None = None
    model: str | None = None
    approve: bool = False  # a person completes it, by answering yes
    uses: tuple[str, ...] = ()  # names of limits
    # A sweep is a milestone that waits for one task for each item. They all have its key here.
    sweep: str | None = None
    item: str | None = None
    function: str | None = None
    chore: Chore | None = None
    arguments: str | None = None  # of the function or the chore, as JSON
    generation: int = 1  # of its key: each `redo` makes the next
    redoes: str | None = None  # the task that this one does again

    @property
    def name(self) -> str:
        """The shortest thing that a person can type to mean this task."""
        return self.key or self.id[:8]

    @property
    def runner(self) -> Runner:
        if self.command:
            return "command"
        if self.function:
            return "function"
        if self.approve:
            return "person"
        if self.chore in ("reject", "sync"):
            return "chore"
        return "gated" if self.verify else "anyone"

    @property
    def lane(self) -> Lane:
        return Lane(
            self.runner,
            self.capability,
            self.plan,
            self.function,
            self.uses,
            self.agent,
            self.model,
        )

    @property
    def is_sweep(self) -> bool:
        return self.sweep is not None and self.item is None

    @property
    def definition(self) -> int:
        """A digest of the fields in `DEFINITION`."""
        fields = json.encode([getattr(self, name) for name in DEFINITION])
        return int.from_bytes(blake2b(fields, digest_size=6).digest())

    def checked(self, *, stored: bool = False) -> Spec:
        """The same definition with its text trimmed, or a refusal that names the field.

        One that is already `stored` may have come from a task file, and be as large as a `Task`.
        """
        check_choice(self.resume, "resume", ("auto", "manual"))
        self._check_runner()
        if self.item is not None:
            check_text(self.item, "item")  # it is data, so it keeps its spaces
        if self.arguments is not None:
            from_json(self.arguments, "arguments")
        return replace(
            self,
            id=check_id(self.id),
            subject=check_name(self.subject, "subject", MAX_TEXT_BYTES if stored else MAX_SUBJECT),
            description=check_text(self.description, "description"),
            key=_optional_name(self.key, "key"),
            priority=check_integer(self.priority, "priority", -MAX_INTEGER),
            capability=_optional_name(self.capability, "capability"),
            command=_check_command(self.command, "command"),
            verify=_check_command(self.verify, "verify"),
            timeout=None if self.timeout is None else check_seconds(self.timeout, "timeout"),
            retries=None if self.retries is None else check_integer(self.retries, "retries"),
            blocked_by=_check_blockers(
                self.id, self.blocked_by, MAX_ITEMS if stored or self.is_sweep else MAX_BLOCKERS
            ),
            agent=_optional_name(self.agent, "agent"),
            model=_optional_name(self.model, "model"),
            uses=() if self.uses == () else check_names(self.uses, "uses"),
            function=_optional_name(self.function, "function"),
        )

    def _check_runner(self) -> None:
        for name, flag in (("milestone", self.milestone), ("approve", self.approve)):
            if not isinstance(flag, bool):
                raise InvalidArguments(f"{name} must be true or false, not {quoted(flag)}")
        if self.milestone and self.approve:
            raise InvalidArguments("a task is a milestone or an approval; drop one of the two")
        if (self.milestone or self.approve) and (self.command or self.verify or self.function):
            what = "a milestone" if self.milestone else "an approval"
            raise InvalidArguments(f"{what} has nothing to run: drop its command and verify")
        if self.function and (self.command or self.verify):
            raise InvalidArguments("a Python function has no command and no verify step")
        if self.command and (self.agent or self.model):
            raise InvalidArguments("a task with a command has no agent and no model; drop one")


def id_for(key: str | None, generation: int = 1) -> str:
    """A keyed task's id follows from its key, so that it is found again without a ledger."""
    if key is None:
        return str(uuid.uuid4())
    name = check_name(key, "key")
    if generation > 1:
        name += f"\0{generation}"  # no key holds a NUL
    # This is `uuid.uuid5`, whose objects would take a third of a large load's time.
    text = sha1(_KEY_NAMESPACE + name.encode(), usedforsecurity=False).hexdigest()
    variant = "89ab"[int(text[16], 16) & 3]
    return f"{text[:8]}-{text[8:12]}-5{text[13:16]}-{variant}{text[17:20]}-{text[20:32]}"


def _optional_name(value: object, field: str) -> str | None:
    return None if value is None else check_name(value, field)


def _check_command(value: object, field: str) -> str | None:
    if value is None:
        return None
    text = check_name(value, field, 100_000)
    if len(text.encode()) > 100_000:  # Linux refuses one argument of 128 KiB
        raise InvalidArguments(f"{field} is larger than 100,000 bytes; put it in a script")
    return text


def _check_blockers(task_id: str, value: object, most: int) -> tuple[str, ...]:
    if not isinstance(value, list | tuple):
        raise InvalidArguments(f"blocked_by must be a list of task ids, not {quoted(value)}")
    if not value:
        return ()
    if len(value) > most:
        raise InvalidArguments(
            f"blocked_by has more than {most:,} tasks; group them under milestones"
        )
    blockers = tuple(check_id(blocker, "each of blocked_by") for blocker in value)
    seen: set[str] = set()
    for blocker in blockers:
        if blocker == task_id:
            raise TaskGraphError(f"task {task_id} cannot be its own blocker", [task_id])
        if blocker in seen:
            raise TaskGraphError(f"blocked_by names {blocker} twice; name it once", [task_id])
        seen.add(blocker)
    return blockers
