"""The folders and the environment that a workspace's jobs get."""

import os
import shlex
import sys
from binascii import crc32

from outlive.graph import Graph
from outlive.process import Site
from outlive.settings import RunSettings
from outlive.store import disk

# What an attempt is told of itself. A run inside an attempt must not pass it on.
_OF_AN_ATTEMPT = ("OUTLIVE_CLAIM", "OUTLIVE_ITEM", "OUTLIVE_SYNC")


def site_for(graph: Graph, settings: RunSettings, store: str | None) -> Site:
    """This process becomes a holder, and counts as alive for as long as any of its jobs is."""
    workspace, session = graph.workspace, graph.session
    session.run("write", graph.terms, settings.lease)
    return Site(
        scratch=workspace.folder("attempts"),
        logs=workspace.folder("logs"),
        log_bytes=settings.log_bytes,
        grace=settings.grace,
        env=environment(graph, store),
        freeze_lock=workspace.path(".tasks.lock"),
        life_lock=session.holders.descriptor,
    )


def environment(graph: Graph, store: str | None) -> dict[str, str]:
    """What every agent inherits, with this very Outlive on its PATH."""
    # A folder of its own, because putting Python's there would change what `python` means.
    script = f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -P -m outlive "$@"\n'.encode()
    folder = graph.workspace.folder("bin", f"{crc32(script):08x}")
    if not os.access(f"{folder}/outlive", os.X_OK):
        with disk.storage_errors():
            disk.replace(f"{folder}/outlive", script, executable=True)
    env = {name: value for name, value in os.environ.items() if name not in _OF_AN_ATTEMPT}
    usual = env.get("PATH", os.defpath)
    # PATH cannot name a folder with a colon in it. There Python's will have to do, but last.
    paths = (usual, os.path.dirname(sys.executable)) if ":" in folder else (folder, usual)
    env["PATH"] = ":".join(paths)
    env["OUTLIVE_WORKSPACE"] = graph.workspace.root
    return env | {"OUTLIVE_STORE": store} if store else env
