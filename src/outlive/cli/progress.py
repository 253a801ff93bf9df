"""What a run prints as it goes: plain lines, with a live panel below them on a terminal."""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import TextIO

lazy from rich.console import Console
lazy from rich.live import Live
lazy from rich.text import Span, Text

from outlive.attempt import Attempt
from outlive.cli.status import sweep_line
from outlive.cli.text import COLOURS, one_line
from outlive.graph import Graph
from outlive.model.reasons import headline, problem_in
from outlive.model.state import Outcome, State
from outlive.model.wording import duration
from outlive.run.status import sweeps_of

_BAR = 30
_MOST_SHOWN = 12
_SWEEP_LINE_EVERY = 10.0  # where there is no panel
_WORDS = {"revoked": "stopped", "sent_back": "conflict"}


class ProgressPrinter:
    """A RunObserver. The items of a sweep share one line, unless something goes wrong with one."""

    def __init__(self, graph: Graph, plan: str | None, out: TextIO) -> None:
        self._graph, self._plan, self._out = graph, plan, out
        self._live = None
        self._began = time.monotonic()
        self._moved_sweeps: set[str] = set()  # since their lines were last printed
        self._sweeps_printed = self._began
        self.attempts = 0
        if out.isatty():
            self._live = Live(console=Console(file=out), auto_refresh=False, transient=True)

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._began

    def started(self, attempt: Attempt) -> None:
        self.attempts += 1
        if attempt.lease.attempt > 1:
            start = "the start" if attempt.lease.checkpoint is None else "its checkpoint"
            # A coding agent has its conversation to go on from, and its log says if that is lost.
            lease = attempt.lease.record.state.lease
            how = "" if lease and lease.terms.guard else f", from {start}"
            self._line("resumed", "cyan", attempt, f"attempt {attempt.lease.attempt}{how}")
        elif self._live is None and attempt.spec.sweep is None:
            self._line("started", "blue", attempt, "")

    def ended(self, attempt: Attempt, outcome: Outcome, state: State | None) -> None:
        if state is None:
            self._line("ended", "yellow", attempt, "its lease was taken away")
        elif state.skipped:
            self._line("skipped", "yellow", attempt, "")
        elif state.status == "completed" and attempt.spec.sweep is not None:
            self._moved_sweeps.add(attempt.spec.sweep)
        elif state.status == "completed":
            self._line("done", "green", attempt, duration(time.monotonic() - attempt.started))
        elif state.hold is not None:
            self._line("held", "red", attempt, problem_in(state.hold))
        else:
            wait = state.not_before - time.time()
            again = f"; again in {duration(wait)}" if wait > 0.05 else ""
            word = _WORDS.get(outcome.kind, outcome.kind)
            self._line(word, "yellow", attempt, headline(outcome.reason) + again)

    def notice(self, text: str) -> None:
        self._print(one_line(text, 2000), "yellow", 0, len(text))

    def draw(self, running: Sequence[Attempt]) -> None:
        if self._live is None:
            if time.monotonic() - self._sweeps_printed > _SWEEP_LINE_EVERY:
                self.print_sweeps()
            return
        totals = self._graph.counts(self._plan)
        attempts = [attempt for attempt in running if attempt.spec.sweep is None]
        total = sum(totals.values())
        filled = _BAR * totals["done"] // max(1, total)
        panel = Text("\n", no_wrap=True, overflow="ellipsis")
        for attempt in attempts[:_MOST_SHOWN]:
            panel.append(f"  {duration(time.monotonic() - attempt.started):>12}  ", "dim")
            panel.append(one_line(attempt.spec.key or attempt.spec.subject))
            panel.append(f"  attempt {attempt.lease.attempt}" if attempt.lease.attempt > 1 else "")
            panel.append("\n" if attempt.needs_worker else "  landing\n", "dim")
        if len(attempts) > _MOST_SHOWN:
            panel.append(f"  and {len(attempts) - _MOST_SHOWN} more\n", "dim")
        for sweep in sweeps_of(self._graph, self._plan):
            panel.append(f"  {sweep_line(sweep)}\n" if sweep.done < sweep.total else "")
        panel.append("━" * filled, "green").append("─" * (_BAR - filled), "dim")
        panel.append(f" {totals['done']:,}/{total:,} done")
        for phase, count in totals.items():
            if count and phase != "done":
                panel.append(f"  {count:,} {phase}", COLOURS[phase])
        with suppress(OSError):
            if not self._live.is_started:
                self._live.start()
                self._live.console.show_cursor()  # or Ctrl-Z or a kill would leave it hidden
            self._live.update(panel.append(f"  {duration(self.elapsed)}", "dim"), refresh=True)

    def print_sweeps(self) -> None:
        moved, self._moved_sweeps = self._moved_sweeps, set()
        self._sweeps_printed = time.monotonic()
        for sweep in sweeps_of(self._graph, self._plan) if moved else ():
            if sweep.key in moved:
                self._print(
                    f"{time.strftime('%H:%M:%S')} sweep    {sweep_line(sweep)}", "blue", 9, 17
                )

    def close(self) -> None:
        if self._live is not None:
            with suppress(OSError):
                self._live.stop()

    def _line(self, word: str, colour: str, attempt: Attempt, rest: str) -> None:
        spec = attempt.spec
        name = one_line(spec.key or f"{spec.name} {one_line(spec.subject, 60)}")
        text = f"{time.strftime('%H:%M:%S')} {word:8} {name}  {one_line(headline(rest), 300)}"
        self._print(text.rstrip(), colour, 9, 17)

    def _print(self, line: str, colour: str, start: int, end: int) -> None:
        # A closed terminal or pipe is no reason to abandon the work.
        with suppress(OSError):
            if self._live is None:
                self._out.write(f"{line}\n")
                self._out.flush()
            else:
                self._live.console.print(Text(line, spans=[Span(start, end, colour)]))
