"""Run every benchmark, one after another, and draw the README's chart from the same run."""

import json
import math
import os
import subprocess
import sys
from xml.sax.saxutils import escape

from harness import HERE, scratch

SCRIPTS = [
    *("night", "steps", "queues", "sweeps", "pruning", "files", "loading", "commands"),
    *("supervisor", "tools", "board", "postgres", "trials"),
]

# What each bar says, and the figure that it draws.
BARS = {
    "A night of 24 tasks / mergetrain": "24 tasks of 2 s, against mergetrain",
    "500 children of 5 steps, SQLite / DBOS": "children on sqlite, against DBOS",
    "The same, PostgreSQL / DBOS, Absurd": (
        "children on PostgreSQL, against the better of DBOS and Absurd"
    ),
    "Step after step / DBOS": "step after step, against DBOS",
    "Async tasks, SQLite / huey": "functions on sqlite, 50 at once, against huey",
    "Async tasks, PostgreSQL / pgqueuer": (
        "functions on PostgreSQL, 50 at once, against pgqueuer by 10"
    ),
    "Resume after SIGKILL / pgqueuer": "resuming on one machine, against pgqueuer",
    "Resume on another machine / pgqueuer": "resuming on two machines, against pgqueuer",
    "ready, 1,000 tasks / Task Master": "ready, against Task Master",
    "ready, 1,000 tasks / Backlog.md": "ready, against Backlog.md",
    "Checkpoints / best of three peers": "checkpoints on files, against the best peer",
    "SQLite by 1 / best peer with leases": "sqlite by 1, against the best peer with leases",
    "SQLite by 10 / pgqueuer": "sqlite by 10, against pgqueuer by 10",
    "SQLite by 100 / pgqueuer": "sqlite by 100, against pgqueuer by 100",
    "PostgreSQL by 1 / pgqueuer": "PostgreSQL by 1, against pgqueuer by 1",
    "PostgreSQL by 10 / pgqueuer": "PostgreSQL by 10, against pgqueuer by 10",
    "SQLite by 1 / huey, results kept": (
        "sqlite by 1, with results, against huey by 1, with results"
    ),
    "SQLite by 1 / huey, no results": "sqlite by 1, against huey by 1",
}
WIDTH, ROW, TOP, EVEN, PER_DOUBLING = 760, 24, 44, 350, 60


def chart(figures):
    """A logarithmic axis, so that half as fast and twice as fast are bars of one length."""
    bars = {label: figures[name] for label, name in BARS.items()}
    bottom = TOP + ROW * len(bars)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 28}" '
        f'width="{WIDTH}" font-family="sans-serif" font-size="13" fill="#1f2328">',
        f'<rect width="{WIDTH}" height="{bottom + 28}" rx="6" fill="#fff"/>',
        '<text x="14" y="25" font-weight="bold">Times as fast as the peer, in one run</text>',
    ]
    for power in range(-1, 7):
        x = EVEN + power * PER_DOUBLING
        colour = "#d8dee4" if power else "#1f2328"
        parts.append(f'<path d="M{x} {TOP - 4}V{bottom}" stroke="{colour}"/>')
        parts.append(
            f'<text x="{x}" y="{bottom + 16}" text-anchor="middle" fill="#656d76">'
            f"{2**power:g}x</text>"
        )
    for row, (label, ratio) in enumerate(bars.items()):
        y, length = TOP + row * ROW, math.log2(ratio) * PER_DOUBLING
        colour = "#2b5fd9" if ratio >= 1 else "#cf222e"
        parts += [
            f'<text x="14" y="{y + 13}">{escape(label)}</text>',
            f'<rect x="{EVEN + min(0, length):.0f}" y="{y}" width="{abs(length):.0f}" '
            f'height="17" fill="{colour}"/>',
            f'<text x="{EVEN + max(0, length) + 6:.0f}" y="{y + 13}">{ratio:.2g}x</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])


if __name__ == "__main__":
    with scratch() as folder:
        kept = folder / "figures.jsonl"
        for script in SCRIPTS:
            print(f"\n== {script}", flush=True)
            env = os.environ | {"OUTLIVE_BENCH_FIGURES": str(kept)}
            subprocess.run([sys.executable, HERE / f"{script}.py"], env=env, check=True)
        figures = [json.loads(line) for line in kept.read_text().splitlines()]
    (HERE.parent / "docs/speed.svg").write_text(chart({f["name"]: f["value"] for f in figures}))
    print("\nDrew docs/speed.svg. Goals missed:")
    print("\n".join(f"  {figure['name']}" for figure in figures if not figure["met"]) or "  none")
