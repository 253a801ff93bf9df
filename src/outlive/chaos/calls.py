"""A call of a Python task function, for a trial, and the workers that make it."""

import asyncio
import os
import sys
from contextlib import closing, suppress
from typing import Any

from msgspec import Struct, json

from outlive.functions import App
from outlive.functions.codecs import Misfit
from outlive.functions.function import Function
from outlive.functions.loading import import_apps
from outlive.model.errors import InvalidArguments, TaskHeld
from outlive.model.values import quoted, suggest
from outlive.settings import read_settings
from outlive.store import disk

CALL_FILE = "call.json"


class FunctionCall(Struct, frozen=True):
    module: str  # its name or its file, from where the commands run
    function: str
    arguments: str = "{}"  # a JSON object

    def load(self) -> tuple[App, Function, dict[str, Any]]:
        """Import it, or refuse a call that could never be made."""
        apps = import_apps(self.module).values()
        for app in apps:
            if function := app.function(self.function):
                try:
                    return app, function, function.thaw(self.arguments)
                except Misfit as error:
                    raise InvalidArguments(f"--args does not fit: {error}") from None
        hint = suggest(self.function, [name for app in apps for name in app.functions])
        raise InvalidArguments(
            f"{quoted(self.module)} has no task function {quoted(self.function)}{hint}"
        )

    def save(self, root: str) -> None:
        disk.write(os.path.join(root, CALL_FILE), json.encode(self))


def work() -> None:
    """As a user's program would: every worker submits the call under one key, and works."""
    root, store = os.environ["OUTLIVE_WORKSPACE"], os.environ["OUTLIVE_STORE"]
    run = read_settings(root).run
    os.chdir(run.cwd)
    with open(os.path.join(root, CALL_FILE), "rb") as file:
        call = json.decode(file.read(), type=FunctionCall)
    app, function, arguments = call.load()
    app.use(root, store, policy=run.policy, ttl=run.lease)
    with closing(app), suppress(TaskHeld):  # the trial reports what is held
        asyncio.run(app.run(function.body, key=call.function, concurrency=run.workers, **arguments))
    sys.stdout.write('{"finished": true}\n')
