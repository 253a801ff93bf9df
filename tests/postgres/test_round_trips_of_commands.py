"""How often a command waits for the server, which is what a distant one makes slow."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import outlive
from outlive.store.postgres.wire import Wire
from support.runs import words, write_plan

# The real command, which notes each wait in a file. Its timers never fire, so only hops count.
COUNTING = """
from outlive.cli import main
from outlive.run import rescuer, supervisor
from outlive.store.postgres.wire import Wire

def trip(*args, trip=Wire.trip, **options):
    with open("trips", "a") as file:
        print("trip", file=file)
    return trip(*args, **options)

Wire.trip, rescuer.LONGEST_WAIT = trip, 600
supervisor.Periodic = lambda _, chore, usual=supervisor.Periodic: usual(600, chore)
main()
"""


def test_a_run_goes_from_one_task_to_the_next_in_ten_round_trips(cli, workspace):
    tasks = {
        f"t{n}": {"command": "echo hop >> trips", "blocked_by": [f"t{n - 1}"] if n else []}
        for n in range(12)
    }
    command = [sys.executable, "-c", COUNTING, "run", write_plan(workspace, **tasks), "--lease=600"]
    subprocess.run(command, cwd=workspace, env=cli.env, check=True, capture_output=True)
    hops = sorted(
        each.count("trip") for each in "".join(words(workspace / "trips")).split("hop")[1:-1]
    )
    assert len(hops) == 11
    assert hops[len(hops) // 2] <= 10, hops  # the median, since the first also open connections


def test_retrying_every_failed_task_takes_a_fixed_number_of_round_trips(live, monkeypatch):
    trips, trip, counts = [], Wire.trip, []
    monkeypatch.setattr(Wire, "trip", lambda *args, **kw: trips.append(1) or trip(*args, **kw))
    for count in (1, 30):
        for _ in range(count):
            live.create("task", retries=0)
            live.acquire("ann").fail("no")
        trips.clear()
        assert len(live.retry_all()) == count
        counts.append(len(trips))
        live.work(lambda lease: None)
    assert counts[0] == counts[1] <= 6


def test_a_listener_that_is_deaf_to_one_thread_hears_all_others(live, workspace, store):
    live.create("first")
    with (
        closing(live.session.store.listen(deaf_to=threading.current_thread().name)) as listener,
        outlive.open(workspace, store) as other,
        ThreadPoolExecutor(1) as pool,
    ):
        for write in (other.create, lambda subject: pool.submit(live.create, subject).result()):
            while listener.wait(0.25):
                pass
            live.create("no news")
            assert not listener.wait(0.1)
            write("news")
            assert listener.wait(30)
