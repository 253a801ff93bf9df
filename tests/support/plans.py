"""Loading files, and reading back what they became."""

import json
from pathlib import Path

from outlive.plans import load, read_plan
from support.runs import write_plan

FIXTURES = Path(__file__).parent.parent / "plans" / "fixtures"


def load_path(graph, path, name="p", **options):
    return load(graph, read_plan(str(path), graph.workspace.root, name), **options)


def load_text(graph, file, text, **options):
    path = Path(graph.workspace.root, file)
    path.write_text(text)
    return load_path(graph, path, **options)


def load_tasks(graph, workspace, name="p", *, redo=False, keep_done=False, dry_run=False, **tasks):
    path = workspace / write_plan(workspace, **tasks)
    return load_path(graph, path, name, redo=redo, keep_done=keep_done, dry_run=dry_run)


def issue(issue_id, status="open", after=(), parent=None, **fields):
    edges = [{"depends_on_id": other, "type": "blocks"} for other in after]
    edges += [{"depends_on_id": parent, "type": "parent-child"}] if parent else []
    return {"id": issue_id, "title": issue_id, "status": status, "dependencies": edges} | fields


def load_issues(graph, *issues, **options):
    return load_text(graph, "issues.jsonl", "\n".join(map(json.dumps, issues)), **options)


def outline(graph):
    """Each task's key, less its plan's name, with its phase and then its blockers."""
    tasks = [entry.view for entry in graph.entries()]
    names = {task.id: (task.key or task.subject).split("/", 1)[-1] for task in tasks}
    return {
        names[task.id]: " ".join([task.phase, *sorted(names[b] for b in task.blocked_by)])
        for task in tasks
    }


def do(graph, *keys):
    for task_id in map(graph.resolve, keys):
        graph.claim(task_id, "me")
        graph.complete(task_id, "me")


def lose_ledger(workspace):
    for path in workspace.glob(".agent_tutorial/ledger.db*"):
        path.unlink()
