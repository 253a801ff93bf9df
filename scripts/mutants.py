"""Show that the tests can fail: take out one safeguard at a time, and require a test to notice.

Each mutant lives in a temporary copy of the source. Name some to run only those.
"""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import venv
from importlib.util import cache_from_source
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parent.parent
SOURCE = ROOT / "src/outlive"


class Mutant(NamedTuple):
    file: str
    safeguard: str  # text that the file has once
    instead: str
    tests: str  # a file under tests/, and perhaps `::` and the start of a test's name

    def applied(self) -> str:
        """The file's text without the safeguard."""
        source = (SOURCE / self.file).read_text()
        if source.count(self.safeguard) != 1:
            raise LookupError(f"{self.file} has changed; say again where its safeguard is")
        return source.replace(self.safeguard, self.instead)


CRASHES, RACES = "proofs/test_crash_points.py", "graph/test_races.py"
RESULTS, HOLDS = "run/test_true_results.py", "graph/test_holds_and_messages.py"
DISPATCH, STEPS = "graph/test_dispatch.py", "functions/test_steps.py"
ONCE, WORKTREES = "landing/test_landing_once.py", "landing/test_worktrees.py"
CHANGES = "nights/test_changes_while_landing.py"
MUTANTS = {
    # Nothing is lost, and a task has one holder.
    "folder sync": Mutant(
        "store/staging.py", "        disk.sync(folder)\n    except", "    except", CRASHES
    ),
    "file sync": Mutant("store/staging.py", 'disk.sync(f"{folder}/{each.name}")', "pass", CRASHES),
    "ledger sync": Mutant(
        "store/sqlite_connection.py",
        "synchronous = EXTRA",
        "synchronous = NORMAL",
        "proofs/test_assumptions.py",
    ),
    "commit before tidying": Mutant(
        "store/files.py", "self._bury_unsynced_commit()", "", "proofs/test_interrupted_sync.py"
    ),
    "epoch check": Mutant("model/rules.py", "and state.epoch == epoch", "", "graph/test_leases.py"),
    "token check": Mutant(
        "model/rules.py", "and state.lease.token == token", "", "graph/test_leases.py"
    ),
    "graph lock": Mutant(
        "store/lock.py", "fcntl.flock(self._fd, fcntl.LOCK_EX | fcntl.LOCK_NB)", "pass", RACES
    ),
    "budget charge": Mutant(
        "model/rules.py", "restarts=restarts + 1, ", "", "graph/test_budgets.py"
    ),
    "fan-in lock": Mutant(
        "store/ledger.py",
        "ORDER BY e.task + 0 FOR UPDATE OF s",
        "ORDER BY e.task + 0",
        "postgres/test_races.py::two_parents",
    ),
    "no spill before a fork": Mutant(
        "store/sqlite_connection.py",
        "cache_spill = OFF",
        "cache_spill = ON",
        f"{RACES}::a_fork_inside",
    ),
    # Done means done.
    "a failed line": Mutant("settings.py", "bash -e -o", "bash -o", f"{RESULTS}::a_failed_line"),
    "a failed pipe stage": Mutant("settings.py", "-o pipefail ", "", f"{RESULTS}::a_failed_line"),
    "sync before a checkpoint": Mutant(
        "graph/leases.py", "disk.sync_file_system(folder)", "pass", f"{RESULTS}::the_folder_is"
    ),
    "sync before completion": Mutant(
        "run/pipeline.py", "disk.sync_file_system(folder)", "pass", f"{RESULTS}::the_folder_is"
    ),
    "stop on a change": Mutant(
        "graph/shape.py",
        'state = steering.revoke(tx, Record(was, state), why, actor, "changed")',
        "",
        f"{HOLDS}::a_change_to_running_work",
    ),
    "retry --all and hold kinds": Mutant(
        "graph/steering.py",
        "release(tx, failed, actor, fresh=fresh)",
        'release(tx, tx.ledger.page(["held"]), actor, fresh=fresh)',
        f"{HOLDS}::retry_all_releases",
    ),
    "a load and hold kinds": Mutant(
        "plans/reloading.py",
        'kind == "failed" and bool(change.in_file)',
        "kind and bool(change.in_file)",
        "plans/test_loading_again.py",
    ),
    "resume = manual": Mutant(
        "model/rules.py",
        "if _must_not_repeat(spec, outcome):",
        "if False:",
        f"{HOLDS}::a_manual_command",
    ),
    "a step's arguments": Mutant(
        "functions/context.py",
        'digest("step", name, *given, met=objects)',
        'digest("step", name)',
        f"{STEPS}::steps_",
    ),
    "a step's occurrence": Mutant(
        "functions/identity.py", "= occurrence + 1", "= occurrence", STEPS
    ),
    "blockers' work": Mutant(
        "landing/delivery.py",
        "self._with_blockers(needed)",
        "self._with_blockers([])",
        "landing/test_a_plans_branch.py::its_work_is_merged_in_first",
    ),
    "rejected blockers": Mutant(
        "landing/blockers.py",
        "if work.rejected or work.blocker.id in going:",
        "if False:",
        f"{CHANGES}::a_task_whose_work_has_just_landed_is_not",
    ),
    "a revert on its way": Mutant(
        "landing/blockers.py",
        " or work.blocker.id in going",
        "",
        f"{CHANGES}::no_task_starts_on_work",
    ),
    "a revert after a squash": Mutant(
        "landing/chores.py",
        "_copied_to_base(attempt, git, landing, commits) or ",
        "",
        f"{CHANGES}::work_that_is_rejected_after",
    ),
    "a late message": Mutant(
        "landing/progress.py",
        "and finished.messages == task.state.messages",
        "",
        f"{CHANGES}::a_message_to_a_task",
    ),
    "a late blocker": Mutant(
        "landing/progress.py",
        "finished.blockers.issuperset(task.spec.blocked_by)",
        "True",
        f"{CHANGES}::work_that_was_finished_before",
    ),
    "stop on a new blocker": Mutant(
        "graph/shape.py",
        "elif has_new_blocker:",
        "elif False:",
        f"{CHANGES}::a_running_task_that_is_given",
    ),
    "protection": Mutant(
        "landing/gate.py",
        'if flags and flags[0].name == "protected" and not self._accepted:',
        "if False:",
        "landing/test_gate_rules.py::what_defines_the_checks",
    ),
    "the queue's check": Mutant(
        "landing/batch.py",
        "if failure := self.check(top, list(stack)):",
        "if failure := None:",
        f"{WORKTREES}::two_that_pass_alone",
    ),
    "landing under a lease": Mutant(
        "landing/batch.py",
        'if not self._session.run("lease", self._record, stack, top):',
        'if self._session.run("lease", self._record, stack, top) is None:',
        "landing/test_held_at_the_last_moment.py",
    ),
    "a withdrawn offer": Mutant(
        "landing/progress.py",
        "branch.withdraw(git, finished.offer or finished.commit)",
        "",
        f"{ONCE}::a_push_that_was_on_its_way",
    ),
    "landing once": Mutant(
        "landing/delivery.py",
        "self._complete_if_landed(has_landed)",
        "",
        f"{ONCE}::a_supervisor_killed_after",
    ),
    # Limits and pruning.
    "a limit's count": Mutant(
        "graph/limits.py", ".count - len(self._slots[name])", ".count", f"{DISPATCH}::a_count_"
    ),
    "a limit's rate": Mutant("graph/limits.py", "allowance.save()", "", f"{DISPATCH}::a_rate_"),
    "the limits' lock": Mutant(
        "graph/limits.py", 'LIMITS.lock(tx, "all")', "pass", f"{DISPATCH}::processes_never"
    ),
    "a slot's last user": Mutant(
        "run/pipeline.py", "attempt.fence_slots()", "pass", "chaos/test_slots.py"
    ),
    "unmerged work": Mutant(
        "landing/leftovers.py",
        "found.unmerged.append(name)",
        "found.merged[name] = commit",
        "pruning/test_branches_and_worktrees.py::an_abandoned",
    ),
}


def environment(folder: Path) -> Path:
    """A Python that has its own copy of the source. Some tests drop PYTHONPATH, so it is a venv."""
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    shutil.copytree(SOURCE, packages / "outlive", ignore=shutil.ignore_patterns("__pycache__"))
    (packages / "libraries.pth").write_text("\n".join(sys.path[1:]))
    return packages / "outlive"


def first_failure(folder: Path, *tests: str) -> str | None:
    options = ["-qx", "--tb=no", "-p", "no:cacheprovider"]
    done = subprocess.run(
        [folder / "bin/python", "-m", "pytest", *options, *tests],
        cwd=ROOT,
        env=os.environ | {"OUTLIVE_TEST_EVERYTHING": "1"},
        capture_output=True,
        text=True,
    )
    failed = re.search(r"^FAILED (.*?)(?: - .*)?$", done.stdout, re.MULTILINE)
    if done.returncode and not failed:
        sys.exit(f"the tests did not run:\n{done.stdout}{done.stderr}")
    return failed[1] if failed else None


def catcher(folder: Path, package: Path, mutant: Mutant) -> str | None:
    """The test that fails with the mutant, and passes without it."""
    file, (tests, _, name) = package / mutant.file, mutant.tests.partition("::")
    original = file.read_text()
    _rewrite(file, mutant.applied())
    failure = first_failure(folder, f"tests/{tests}", "-k", f"test_{name}")
    _rewrite(file, original)
    if failure and first_failure(folder, failure):
        sys.exit(f"{failure} fails with no mutant too, so it proves nothing")
    return failure


def _rewrite(file: Path, text: str) -> None:
    file.write_text(text)
    Path(cache_from_source(file)).unlink(missing_ok=True)  # it goes by size and whole seconds


def main(names: list[str]) -> int:
    if unknown := set(names) - MUTANTS.keys():
        sys.exit(f"there is no mutant {unknown.pop()!r}; choose from {', '.join(MUTANTS)}")
    survivors = 0
    with tempfile.TemporaryDirectory() as folder:
        package = environment(Path(folder))
        for name in names or MUTANTS:
            failure = catcher(Path(folder), package, MUTANTS[name])
            print(f"{name:28}{f'caught by {failure}' if failure else 'SURVIVED'}", flush=True)
            survivors += failure is None
    return 1 if survivors else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
