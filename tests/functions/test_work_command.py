import asyncio
import runpy
import signal

import pytest

from support.functions import one_store

PROGRAM = """
import outlive

jobs = outlive.App()

@jobs.task
async def shout(ctx, text: str) -> str:
    return text.upper()
"""


@one_store
def test_work_serves_an_app_until_it_is_stopped(cli, workspace, store):
    (workspace / "loud.py").write_text(PROGRAM)
    worker = cli.start("work", "loud:jobs")
    assert "Working on shout" in worker.stdout.readline()
    names = runpy.run_path(workspace / "loud.py")
    app = names["jobs"]
    app.use(workspace, store)

    async def main():
        await app.submit(names["shout"], "hello", key="it")
        return await app.result("it")

    assert asyncio.run(main()) == "HELLO"
    worker.send_signal(signal.SIGTERM)
    assert worker.wait() == 128 + signal.SIGTERM
    app.close()


@one_store
@pytest.mark.parametrize(
    ("target", "words"), [("quiet:app", "no module 'quiet'"), ("loud.py", "it has jobs")]
)
def test_work_says_what_it_could_not_find(cli, workspace, target, words):
    (workspace / "loud.py").write_text(PROGRAM)
    assert words in cli.error("work", target, status=2)["message"]
