"""Drive a store and a tiny model of the design with the same calls. They must never differ.

The model shares no code with Outlive. It keeps no counters and no indexes: it works everything
out afresh from the tasks.
"""

from dataclasses import dataclass, field

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import outlive
from support.taskfiles import TaskFiles

BUDGET, TTL = 2, 10
picks, names = st.integers(0, 11), st.sampled_from(["alice", "bob"])


class Refused(Exception):
    pass


def need(condition, code):
    if not condition:
        raise Refused(code)


@dataclass(eq=False)
class Job:
    id: str
    blockers: list
    priority: int = 0
    manual: bool = False
    retries: int = 0
    status: str = "pending"
    owner: str | None = None
    epoch: int = 0
    expires: float | None = None  # only under a lease
    due: float | None = None  # only when requeued
    held: bool = False
    restarts: int = 0
    failures: int = 0
    checkpoint: int | None = None

    @property
    def blocked(self):
        return any(blocker.status != "completed" for blocker in self.blockers)

    def waits_for(self, other):
        return any(each is other or each.waits_for(other) for each in self.blockers)

    def phase(self, now):
        if self.status == "completed":
            return "done"
        if self.expires is not None and self.expires <= now:
            return "held" if self.manual or self.restarts == BUDGET else "requeued"
        if self.held:
            return "held"
        if self.status == "in_progress" and self.due is None:
            return "running"
        return "blocked" if self.blocked else "ready" if self.due is None else "requeued"

    def take(self, owner, expires=None):
        self.status, self.owner, self.epoch = "in_progress", owner, self.epoch + 1
        self.expires, self.due = expires, None

    def end_lease(self, due=0.0, held=False):
        if self.expires is not None:
            self.expires, self.due, self.held = None, due, held

    def finish(self, owner):
        self.status, self.owner, self.expires, self.due = "completed", owner, None, None


@dataclass
class Model:
    clock: object
    jobs: list = field(default_factory=list)

    def requeue(self):
        for job in self.jobs:
            if job.expires is not None and job.expires <= self.clock():
                held = job.phase(self.clock()) == "held"
                job.end_lease(job.expires + 2**job.restarts, held)
                job.restarts += not held

    def next(self):
        self.requeue()
        now = self.clock()
        free = [
            j for j in self.jobs if j.phase(now) in ("ready", "requeued") and (j.due or 0) <= now
        ]
        for job in free:  # a wait that was seen to end stays over, whatever the clock does next
            job.due = job.due and 0.0
        return max(free, key=lambda job: job.priority, default=None)

    def finish(self, job, owner):
        job.finish(owner)
        after = [each for each in self.jobs if job in each.blockers and not each.blocked]
        return [each.id for each in after if each.status == "pending" or each.due is not None]


def ids(completion):
    return [task.id for task in completion.unblocked]


class Machine(RuleBasedStateMachine):
    """Every run shares one workspace, and looks only at the tasks that it added."""

    def __init__(self, workspace, store, clock):
        super().__init__()
        policy = outlive.RestartPolicy(BUDGET)
        self.open = lambda: outlive.open(workspace, store, clock, policy)
        self.graph, self.other = self.open(), self.open()
        self.files = TaskFiles(workspace) if store == "files" else None
        self.clock, self.model, self.leases = clock, Model(clock), []
        self.jobs = self.model.jobs
        self.after = max((e.record.state.seq for e in self.graph.entries()), default=0)

    def pick(self, n):
        return self.jobs[n % len(self.jobs)]

    def both(self, real, modelled):
        """The same answer or the same refusal. A refusal changes nothing in the model."""
        before = [dict(vars(job)) for job in self.jobs]
        try:
            expected = modelled()
        except Refused as refusal:
            expected = refusal.args[0]
            for job, was in zip(self.jobs, before, strict=True):
                vars(job).update(was)
        try:
            answer = real()
        except outlive.OutliveError as error:
            answer = error.code
        assert answer == expected

    @initialize()
    def begin(self):
        for _ in range(3):
            self.create([], 0, False, 1)

    @rule(
        after=st.lists(picks, max_size=2),
        priority=st.integers(0, 1),
        manual=st.booleans(),
        retries=st.integers(0, 1),
    )
    def create(self, after, priority, manual, retries):
        blockers = list(dict.fromkeys(map(self.pick, after)))
        task = self.graph.create(
            "task",
            blocked_by=[each.id for each in blockers],
            priority=priority,
            resume="manual" if manual else "auto",
            retries=retries,
        )
        self.jobs.append(Job(task.id, blockers, priority, manual, retries))

    @rule(n=picks, owner=names)
    def claim(self, n, owner):
        job = self.pick(n)

        def claim():
            need(job.status == "pending" and not job.held, "task_invalid_state")
            need(not job.blocked, "task_blocked")
            job.take(owner)
            return owner

        self.both(lambda: self.graph.claim(job.id, owner).owner, claim)

    @rule(n=picks, owner=names)
    def complete(self, n, owner):
        job = self.pick(n)

        def complete():
            need(job.status == "in_progress", "task_invalid_state")
            need(job.owner == owner, "task_owner_mismatch")
            need(job.due is None, "lease_lost")
            need(not job.held, "task_invalid_state")
            return self.model.finish(job, owner)

        if job.expires is None:  # a lease's holder writes through the lease
            self.both(lambda: ids(self.graph.complete(job.id, owner)), complete)

    @rule(n=picks, owner=names, force=st.booleans())
    def resume(self, n, owner, force):
        job = self.pick(n)
        self.model.requeue()  # as acquiring does, whatever follows

        def resume():
            free = job.status == "in_progress" and not job.held and job.expires is None
            need(free and (force or job.due is not None), "task_invalid_state")
            need(not job.blocked, "task_blocked")
            need((job.due or 0) <= self.clock(), "task_invalid_state")
            job.take(owner)
            return owner

        self.both(lambda: self.graph.resume(job.id, owner, force=force).owner, resume)

    @rule(owner=names, lapses=st.sampled_from([0, 0, 1, 4]))
    def acquire(self, owner, lapses):
        for _ in range(lapses + 1):
            job, lease = self.model.next(), self.graph.acquire(owner, TTL, tied=False)
            assert (job and job.id) == (lease and lease.task.id)
            if job:
                job.take(owner, self.clock() + TTL)
                assert (lease.epoch, lease.checkpoint) == (job.epoch, job.checkpoint)
                self.leases.append((job, lease))
            self.clock.advance(lapses and TTL + lapses)

    @precondition(lambda self: self.leases)
    @rule(
        n=st.integers(0, 3),
        writes=st.lists(
            st.sampled_from(["save", "renew", "fail", "release", "complete"]),
            min_size=1,
            max_size=2,
        ),
    )
    def write_under_a_lease(self, n, writes):
        job, lease = self.leases[-1 - n % len(self.leases)]
        for write in writes:
            self.write(job, lease, write, n)

    def write(self, job, lease, write, value):
        def modelled():
            need(job.expires is not None and job.epoch == lease.epoch, "lease_lost")
            if write == "complete":
                return self.model.finish(job, job.owner)
            if write == "save":
                job.checkpoint = value
            elif write == "renew":
                job.expires = self.clock() + TTL
            elif write == "release":
                job.end_lease()
            else:
                job.failures += 1
                job.end_lease(self.clock() + 2 ** (job.failures - 1), job.failures > job.retries)
            return None

        real = {"save": lambda: lease.save(value), "complete": lambda: ids(lease.complete())}
        self.both(real.get(write) or getattr(lease, write), modelled)

    @rule(n=picks, act=st.sampled_from(["hold", "retry", "retry", "skip"]))
    def steer(self, n, act):
        job = self.pick(n)

        def modelled():
            self.model.requeue()
            waits = job.held or job.due is not None
            need(job.status != "completed" and (waits or act != "retry"), "task_invalid_state")
            if act == "skip":
                job.finish("user")
            elif act == "hold":
                job.end_lease()
                job.held = True
            else:
                job.held, job.restarts, job.failures, job.due = False, 0, 0, job.due and 0.0

        self.both(lambda: getattr(self.graph, act)(job.id) and None, modelled)

    @rule(n=picks, m=picks)
    def add_a_blocker(self, n, m):
        job, blocker = self.pick(n), self.pick(m)
        blockers = [*job.blockers, blocker]

        def modelled():
            need(blocker is not job and blocker not in job.blockers, "task_graph_error")
            self.model.requeue()
            claimed = job.phase(self.clock()) == "running" and job.expires is None
            need(job.status != "completed" and not claimed, "task_invalid_state")
            need(not blocker.waits_for(job), "task_graph_error")
            job.blockers = blockers
            job.end_lease(held=job.manual)  # even a finished blocker has work that it has not seen

        self.both(
            lambda: self.graph.edit(job.id, blocked_by=[b.id for b in blockers]) and None, modelled
        )

    @precondition(lambda self: len(self.jobs) > 3)
    @rule(n=picks)
    def remove(self, n):
        job = self.pick(n)

        def modelled():
            self.model.requeue()
            need(job.status == "pending", "task_invalid_state")
            need(not any(job in each.blockers for each in self.jobs), "task_graph_error")
            self.jobs.remove(job)

        self.both(lambda: self.graph.remove(job.id) and None, modelled)

    @precondition(lambda self: self.files)
    @rule(n=picks, edit=st.sampled_from(["add", "complete", "take", "delete", "move back"]))
    def edit_a_file(self, n, edit):
        job, files = self.pick(n), self.files
        if edit == "add":
            self.jobs.append(Job(files.add(blocked_by=[job.id]), [job]))
        elif edit == "complete":
            files.edit(job.id, status="completed", owner="editor")
            job.finish("editor")
        elif edit == "take" and job.status != "completed" and job.owner != "editor":
            files.edit(job.id, status="in_progress", owner="editor")
            job.take("editor")
        elif edit == "delete" and len(self.jobs) > 3:
            files.path(job.id).unlink()
            if any(job in each.blockers for each in self.jobs):
                self.repair("task_graph_error")
            else:
                self.jobs.remove(job)
                job.expires = None
        elif edit == "move back" and job.status != "pending":
            files.edit(job.id, status="pending", owner=None)
            self.repair("task_storage_error")

    def repair(self, code):
        self.both(self.graph.list, lambda: code)
        assert len(self.graph.check(repair=True)) == 1

    @rule(seconds=st.sampled_from([1, 9, 10, 12, 1000, -5, -1000]))
    def jump(self, seconds):
        self.clock.advance(seconds)

    @rule(reopen=st.booleans())
    def change_handles(self, reopen):
        if reopen:
            self.other.close()
            self.other = self.open()
        self.graph, self.other = self.other, self.graph

    @invariant()
    def agree(self):
        now = self.clock()
        entries = self.graph.entries(after=self.after)
        assert [
            (it.id, it.status, it.owner, it.phase, it.blocked_by, entry.record.state.epoch)
            for entry in entries
            for it in [entry.view]
        ] == [
            (j.id, j.status, j.owner, j.phase(now), tuple(b.id for b in j.blockers), j.epoch)
            for j in self.jobs
        ]
        for job in self.jobs if self.files else ():
            assert self.files.read(job.id)["status"] == job.status

    def teardown(self):
        """With the faults stopped, and a person to release what is held, the graph finishes."""
        graph = self.graph
        self.clock.advance(10**5)
        for task in graph.list(phase="held"):
            graph.retry(task.id)
        for task in graph.list(phase="running"):
            graph.complete(task.id, task.owner)
        while lease := graph.acquire("finisher", tied=False):
            assert all(graph.get(each).status == "completed" for each in lease.task.blocked_by)
            lease.complete()
        assert graph.list("pending") == graph.list("in_progress") == []
        for job in self.jobs:
            ends = [e for e in graph.history(job.id) if e.kind in ("completed", "skipped")]
            assert len(ends) <= 1
        for handle in (graph, self.other, *(lease._session.store for _, lease in self.leases)):
            handle.close()


def test_the_store_behaves_as_the_model_does(workspace, store, clock):
    run_state_machine_as_test(
        lambda: Machine(workspace, store, clock),
        settings=settings(max_examples=settings().max_examples // 3, stateful_step_count=40),
    )
