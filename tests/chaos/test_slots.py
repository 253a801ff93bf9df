"""A limit's slot is never given to one task while a dead attempt's processes still use it."""

import psutil

from support import is_gone, wait_until
from support.plans import load_text
from support.runs import one_store, pids, shown

PLAN = "limits = { gpu = 1 }\n[[task]]\nkey = 'a'\nuses = ['gpu']\ncommand = '%s'"


@one_store
def test_what_a_killed_guardian_left_goes_before_its_slot_is_used(cli, live, workspace):
    load_text(live, "first.toml", PLAN % "echo $$ > pid; exec sleep 600")
    first = cli.start("run", "--name", "p", "--lease", 600)
    (orphan,) = pids(workspace / "pid")
    (workspace / "next.toml").write_text(PLAN % f"! ps -o stat= -p {orphan} | grep -v Z")
    cli.start("run", "next.toml")
    wait_until(lambda: "run: next" in cli("status").stdout)

    supervisor = psutil.Process(first.pid)
    with live.transaction():  # so that it is not stopped with the graph's lock
        supervisor.suspend()
        threads = supervisor.threads()
        wait_until(lambda: all(psutil.Process(t.id).status() == "stopped" for t in threads))
    psutil.Process(orphan).parent().kill()
    live.hold("p/a")
    wait_until(lambda: shown(live, "next/a").phase in ("done", "held"))
    assert shown(live, "next/a").phase == "done" and is_gone(orphan)
