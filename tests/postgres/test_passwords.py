import json
from contextlib import suppress
from urllib.parse import quote

import psutil
import pytest

import outlive
from outlive.process.guardian.mask import Mask, secrets_in
from support import wait_until
from support.graphs import files_under, refused
from support.postgres import free_port

MARK = "hunter2"
PASSWORD = f"{MARK}/@:?&é"


@pytest.fixture
def store(cluster):
    """As a role that has a password, and no privilege but to own its schema."""
    graph = cluster.new_graph().rpartition("=")[2]
    cluster.sql(f"CREATE ROLE {graph} LOGIN PASSWORD '{PASSWORD}'")
    cluster.sql(f"CREATE SCHEMA outlive_{graph} AUTHORIZATION {graph}")
    return cluster.url(graph, login=f"{graph}:{quote(PASSWORD, safe='')}")


def test_a_run_leaves_the_password_nowhere(cli, workspace, store):
    command = 'outlive checkpoint 1; cat "$OUTLIVE_CONTEXT"; env; env | grep STORE; touch up'
    cli("add", "prints secrets", "--key", "t", "--command", f"mkfifo gate; {command}; cat gate")
    run = cli.start("run")
    wait_until((workspace / "up").exists)
    said = [files_under(workspace)]
    for process in psutil.Process(run.pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            said.append(process.cmdline())
    (workspace / "gate").write_text("\n")
    said += [run.communicate()[0], cli("logs", "t").stdout, cli("export").stdout]
    shown = cli.json("show", "t")
    assert (shown["checkpoint"], ":***@" in shown["result"]) == (1, True)
    assert MARK not in f"{said}{shown}{files_under(workspace)}"


def test_a_workspace_that_forgot_the_password_says_where_to_put_it(live, workspace, monkeypatch):
    live.create("t")
    with outlive.open(workspace) as graph:
        with refused("task_storage_error", "PGPASSWORD"):
            graph.list()
        monkeypatch.setenv("PGPASSWORD", PASSWORD)
        assert len(graph.list()) == 1


def test_no_refusal_quotes_the_password(workspace, cluster):
    here, closed = f"127.0.0.1:{cluster.port}", f"127.0.0.1:{free_port()}"
    for url in (
        f"postgresql://nobody:{MARK}@{here}/postgres",
        f"postgresql://nobody:{MARK}@{closed}/postgres",
        f"postgresql://nobody@{here}/postgres?password={MARK}",
        f"postgresql://nobody@{here}/postgres?password=a&{MARK}",
        f"postgresql://nobody:{MARK}/x@{here}/postgres",
        f"postgresql://nobody:x@{MARK}@{here}/postgres",
        f"postgresql://nobody:{MARK}%zz%00%ff@{here}/postgres",
        f"postgresql://nobody:{MARK}@{here}/postgres?nonsense=1",
        f"postgresql://nobody:{MARK}@{here}/postgres?graph=Not;Valid",
        f"postgresql://nobody:{MARK}@[{here}/postgres",
        f"postgresq://nobody:{MARK}@{here}/postgres",
    ):
        with pytest.raises(outlive.OutliveError) as caught, outlive.open(workspace, url) as graph:
            graph.create("t")
        assert MARK not in str(caught.value)
    assert files_under(workspace) == {}


def test_a_url_in_the_wrong_place_is_not_echoed(cli, store):
    for arguments in (["list", store], ["load", store]):
        done = cli(*arguments, status=2)
        assert MARK not in done.stdout + done.stderr
    cli("add", "t", env={"OUTLIVE_STORE": "sqlite"})
    assert MARK not in json.dumps([cli.error("list"), cli.json("migrate", store)])


def test_a_password_is_masked_wherever_the_output_is_split():
    url = b"postgresql://ann:test@db/work?sslpassword=other&graph=g"
    secrets = secrets_in({b"OUTLIVE_STORE": url, b"PGPASSWORD": b"third"})
    output = b"a test of " + url + b" PGPASSWORD=third :te"
    for split in range(len(output)):
        mask = Mask(secrets)
        assert mask.apply(output[:split]) + mask.apply(output[split:]) + mask.held == (
            b"a test of postgresql://ann:***@db/work?sslpassword=***&graph=g PGPASSWORD=*** :te"
        )
