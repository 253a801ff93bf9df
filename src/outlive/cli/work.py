"""work"""

import asyncio
import signal

import click

from outlive.cli.call import Call, command
from outlive.cli.text import one_line
from outlive.functions import App
from outlive.functions.app import DEFAULT_CONCURRENCY
from outlive.functions.loading import import_apps
from outlive.model.errors import InvalidArguments
from outlive.model.values import quoted, suggest


@command("work")
@click.argument("target", metavar="MODULE:APP")
@click.option(
    "--concurrency",
    type=click.IntRange(1, 1_000_000),
    default=DEFAULT_CONCURRENCY,
    metavar="N",
    help=f"How many tasks run at once [default: {DEFAULT_CONCURRENCY}].",
)
def work_command(call: Call, target: str, concurrency: int) -> int:
    """Work on the tasks of a Python App, until Ctrl-C.

    MODULE is a module's name or a file, and APP is `app` if left out. The App says where its tasks
    are kept, unless --workspace or --store does. Several may serve one graph.

    \b
    Example:
      outlive work research:app --concurrency 50
    """
    call.people_only()
    app = _load(target)
    given = click.get_current_context().params
    workspace = given["workspace"] or app.graph.workspace.root
    app.use(workspace, given["store"] or app.store or call.store)
    if app.functions:
        names = ", ".join(app.functions)
        facts = {"functions": app.functions, "workspace": workspace, "concurrency": concurrency}
        call.answer(
            facts, lambda: [one_line(f"Working on {names} in {workspace}"), "Ctrl-C stops it."]
        )
    try:
        return asyncio.run(_serve(app, concurrency))
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    finally:
        app.close()


async def _serve(app: App, concurrency: int) -> int:
    serving = asyncio.create_task(app.serve(concurrency=concurrency))
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, serving.cancel)
    await asyncio.wait([serving])
    if not serving.cancelled():
        serving.result()
    return 128 + signal.SIGTERM


def _load(target: str) -> App:
    source, _, name = target.partition(":")
    apps = import_apps(source)
    if (name := name or "app") not in apps:
        hint = suggest(name, apps) or (f"; it has {', '.join(apps)}" if apps else "")
        raise InvalidArguments(f"{quoted(source)} has no outlive.App named {quoted(name)}{hint}")
    return apps[name]
