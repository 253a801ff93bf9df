"""Having an agent read a repository and write a plan for a goal."""

import re
from collections.abc import Callable

from msgspec import Struct

from outlive.coding.permissions import Access
from outlive.coding.program import AgentRequest, Program
from outlive.model.errors import InvalidArguments, OutliveError
from outlive.plans import Plan, check_plan
from outlive.plans.documents import parse_toml
from outlive.process import Job
from outlive.store.records.coding import Usage

DRAFTS = 3

# Whatever runs, or chooses who runs it, is for a person to add.
_PLAN_FIELDS = ("name", "context", "task")
_TASK_FIELDS = ("key", "subject", "description", "blocked_by", "priority", "approve", "milestone")
# To the last fence of the reply, since a description may hold fences of its own.
_FENCED = re.compile(r"^ *(`{3,})(?:toml)? *\n(.*)^ *\1 *$", re.S | re.M | re.I)
_PROMPT = '''\
Write a plan for the goal below. First read the repository in this folder. Change nothing, and do
none of the work: a person reads your plan, and then other agents carry it out, unattended.

# The goal

{goal}

# The plan

Each task is done by one agent, which sees only the repository, the plan's context and that task,
and lands as one commit. So:
- Make a task one change that can be tested, with its tests, and that leaves the project working.
- In its description, name the files, say what to do, and say how to tell that it is done.
- List in blocked_by only the tasks whose work it needs. The others run at the same time, so keep
  them to different files where you can.
- Put what every task must know, such as the project's conventions, in the context.
- Use as few tasks as the goal needs.

Reply with the whole plan in one block of TOML, with no other fields than these:

```toml
name = "a-short-name"
context = """..."""

[[task]]
key = "a-short-key"
subject = "One line that suits a commit"
description = """..."""
blocked_by = []
```
'''


class PlanningFailed(OutliveError):
    code = "planning_failed"


class DraftPlan(Struct, frozen=True):
    text: str
    plan: Plan
    usage: Usage


def draft_plan(
    program: Program,
    job: Job,
    goal: str,
    model: str | None,
    notice: Callable[[str], None],
) -> DraftPlan:
    """A plan that would load. The agent is asked to mend one that would not."""
    access, whole = Access("read", program.checkout, program.checkout), _PROMPT.format(goal=goal)
    request, used, counted = AgentRequest(whole, access, model), Usage(), Usage()
    program.prepare_to_read(job)
    for left in reversed(range(DRAFTS)):
        stream = program.preset.stream()
        reply = program.run(job, request, stream)
        added, counted = stream.usage.beyond(counted, stream.running_totals)
        used += added
        if reply.trouble or reply.exit.code:
            raise PlanningFailed(f"{program.name} wrote no plan: {reply.message}")
        text = plan_in(stream.last_words)
        try:
            return DraftPlan(text, _checked(text), used)
        except OutliveError as error:
            fault = str(error)
        if left:
            notice(f"Asking {program.name} to mend {fault}")
        mend = f"That cannot be loaded: {fault}\nReply with the whole plan again, mended.\n"
        resumed = stream.conversation if program.preset.resumes else None
        prompt = mend if resumed else f"{whole}\n# Your last plan\n\n{text}\n{mend}"
        request = AgentRequest(prompt, access, model, resumed)
    raise PlanningFailed(f"{program.name} wrote no valid plan in {DRAFTS} tries. The last: {fault}")


def plan_in(reply: str) -> str:
    """Its block of TOML, or else the whole reply."""
    reply = reply.replace("\r\n", "\n")
    start = re.search(r"^ *`{3,}toml *$", reply, re.M | re.I)
    found = _FENCED.search(reply, start.start()) if start else _FENCED.fullmatch(reply.strip())
    if found is None:
        return reply.strip() + "\n"
    # The block ends at the first fence that leaves it whole.
    ends = [fence.start() for fence in re.finditer(r"^ *`{3,} *$", found[2], re.M)]
    return next(filter(_is_toml, (found[2][:end] for end in ends)), found[2]).strip() + "\n"


def _is_toml(text: str) -> bool:
    try:
        return bool(parse_toml("", text))
    except InvalidArguments:
        return False


def _checked(text: str) -> Plan:
    tables = parse_toml("the plan", text)
    tasks = tables["task"] if isinstance(tables.get("task"), list) else []
    extra = [name for name in tables if name not in _PLAN_FIELDS]
    extra += [n for task in tasks if isinstance(task, dict) for n in task if n not in _TASK_FIELDS]
    if extra:
        raise InvalidArguments(
            f"the plan may not have the field {extra[0]!r}. A task has only "
            f"{', '.join(_TASK_FIELDS)}"
        )
    return check_plan(text, "the plan")
