"""Importing a user's module for the Apps in it."""

import importlib
import os
import sys
import traceback

from outlive.functions.app import App
from outlive.model.errors import InvalidArguments
from outlive.model.values import quoted


def import_apps(source: str) -> dict[str, App]:
    """The Apps of a file, or of a module seen from the current folder, by their names in it."""
    folder, name = os.getcwd(), source
    if source.endswith(".py"):
        folder, name = os.path.split(os.path.abspath(source.removesuffix(".py")))
    if not name or name.startswith("."):
        raise InvalidArguments(f"{quoted(source)} is no module; write one as research or jobs/x.py")
    sys.path.insert(0, folder)
    try:
        module = importlib.import_module(name)
    except Exception as error:
        missing = error.name if isinstance(error, ModuleNotFoundError) else None
        if missing and f"{name}.".startswith(f"{missing}."):
            raise InvalidArguments(f"there is no module {quoted(name)} in {folder}") from None
        traceback.print_exc()
        raise InvalidArguments(f"{quoted(source)} failed as it was imported: {error!r}") from None
    return {each: value for each, value in vars(module).items() if isinstance(value, App)}
