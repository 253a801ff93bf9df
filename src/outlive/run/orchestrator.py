"""Starting the runtime's components in order, and stopping them in reverse."""

import threading
import time
from collections.abc import Callable, Sequence
from typing import Protocol

from outlive.model.errors import InvalidArguments, OutliveError


class Component(Protocol):
    def run(self) -> None:
        """Work until stopped."""

    def stop(self) -> None:
        """Ask `run` to return. This must not block."""


class ComponentDied(OutliveError):
    code = "component_died"


class Orchestrator:
    """Each component runs in a thread. `on_death` hears of one that ends before it is asked to."""

    def __init__(self, on_death: Callable[[], object] | None = None) -> None:
        self._on_death = on_death
        self._mutex = threading.Lock()
        self._running: dict[str, tuple[Component, threading.Thread]] = {}
        self._stopping = False
        self.death: ComponentDied | None = None

    def adopt(self, name: str, component: Component, depends_on: Sequence[str] = ()) -> None:
        with self._mutex:
            if self._stopping:
                raise InvalidArguments(f"cannot adopt {name} during shutdown")
            if name in self._running:
                raise InvalidArguments(f"there is already a component named {name}")
            if absent := [other for other in depends_on if other not in self._running]:
                raise InvalidArguments(f"{name} needs {', '.join(absent)}; adopt that first")
            thread = threading.Thread(target=self._run, args=(name, component), name=name)
            thread.daemon = True  # one that will not stop must not keep the process alive
            self._running[name] = (component, thread)
            thread.start()

    def shutdown(self, deadline: float = 10.0) -> list[str]:
        """Stop everything, last adopted first. Returns the names of those that did not stop."""
        with self._mutex:
            self._stopping = True
        until, stuck = time.monotonic() + deadline, []
        for left, (name, (component, thread)) in reversed([*enumerate(self._running.items(), 1)]):
            try:
                component.stop()
            except Exception as error:
                self._record(name, error)
            # Some of the time is kept back, so that one that is stuck does not implicate the rest.
            thread.join((until - time.monotonic()) * (1 if left == 1 else 0.7))
            if thread.is_alive():
                stuck.append(name)
        return stuck

    def _run(self, name: str, component: Component) -> None:
        try:
            component.run()
            if not self._stopping:
                raise RuntimeError("it returned without being asked to")
        except BaseException as error:
            self._record(name, error)
            if self._on_death is not None:
                self._on_death()

    def _record(self, name: str, error: BaseException) -> None:
        if self.death is None:
            self.death = ComponentDied(f"the run's {name} died: {error!r}")
            self.death.__cause__ = error
