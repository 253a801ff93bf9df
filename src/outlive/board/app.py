"""The routes. Those that touch the graph run in threads, so a slow store stalls no other."""

from pathlib import Path
from typing import Annotated

import msgspec
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from outlive.board.actions import Action, Deciding, Dismiss
from outlive.board.decisions import Decisions
from outlive.board.detail import causes, changed_files, task_detail
from outlive.board.diffs import files_of
from outlive.board.feed import Feed
from outlive.board.guard import RequestGuard
from outlive.board.logs import open_log
from outlive.board.review import work_of
from outlive.evolution import read_evidence
from outlive.landing import review
from outlive.model.errors import InvalidArguments, OutliveError
from outlive.model.values import storable
from outlive.run.status import sweeps_of

Count = Annotated[int, msgspec.Meta(ge=0, le=2**53)]

STATIC = Path(__file__).with_name("static")
_MOST_BODY = 100_000
_STATUS = {"invalid_arguments": 400, "task_not_found": 404, "task_storage_error": 503}


class _Since(msgspec.Struct):
    since: Count | None = None


class _Task(msgspec.Struct):
    id: str


class _Plan(msgspec.Struct):
    plan: str = ""


class _Tasks(msgspec.Struct):
    seqs: str  # a JSON list


class _Log(msgspec.Struct):
    id: str
    epoch: Count
    reading: str = ""
    since: Count = 0


def make_app(feed: Feed, decisions: Decisions, token: str) -> ASGIApp:
    caller = decisions.caller

    def page(request: Request) -> Response:
        return FileResponse(STATIC / "index.html")

    def changes(request: Request) -> Response:
        since = _query(request, _Since).since
        name = storable(Path(feed.graph.workspace.root).name)
        found = feed.changes(-1 if since is None else since)
        return _json(found | {"workspace": name, "decisions": decisions.shown()})

    def task(request: Request) -> Response:
        return _json(task_detail(feed.graph, _query(request, _Task).id))

    def why(request: Request) -> Response:
        seqs = msgspec.json.decode(_query(request, _Tasks).seqs, type=list[Count])
        return _json(causes(feed.graph, seqs))

    def log(request: Request) -> Response:
        asked = _query(request, _Log)
        opened = open_log(feed.graph, asked.id, asked.epoch)
        return _json(opened.changes(asked.reading, asked.since))

    def files(request: Request) -> Response:
        return _json(changed_files(feed.graph))

    def evidence(request: Request) -> Response:
        return _json(feed.graph.session.run("read", read_evidence))

    def sweeps(request: Request) -> Response:
        return _json(sweeps_of(feed.graph, None))

    def work(request: Request) -> Response:
        return _json(work_of(feed.graph, _query(request, _Plan).plan or None, caller.checkout))

    def branches(request: Request) -> Response:
        return _json(review.unmerged(feed.graph, None, caller.checkout))

    def diff(request: Request) -> Response:
        return _json(files_of(review.diff(feed.graph, _query(request, _Task).id)))

    def act(action: Action) -> None:
        if isinstance(action, Dismiss):
            decisions.dismiss(action.number)
        elif isinstance(action, Deciding):
            decisions.begin(action, action.title(feed.graph))
        else:
            action.do(feed.graph, caller.by)

    async def steer(request: Request) -> Response:
        body = b""
        async for chunk in request.stream():
            if len(body := body + chunk) > _MOST_BODY:
                raise InvalidArguments(f"the request is larger than {_MOST_BODY:,} bytes")
        await run_in_threadpool(act, msgspec.json.decode(body, type=Action))
        return _json({})

    routes = [
        Route("/", page),
        Route("/api/changes", changes),
        Route("/api/task", task),
        Route("/api/causes", why),
        Route("/api/log", log),
        Route("/api/changed-files", files),
        Route("/api/evidence", evidence),
        Route("/api/sweeps", sweeps),
        Route("/api/review", work),
        Route("/api/branches", branches),
        Route("/api/diff", diff),
        Route("/api/steer", steer, methods=["POST"]),
        Mount("/static", StaticFiles(directory=STATIC)),
    ]
    refusals = dict.fromkeys((OutliveError, msgspec.DecodeError, UnicodeError), _refuse)
    return RequestGuard(Starlette(routes=routes, exception_handlers=refusals), token)


def _query[T](request: Request, shape: type[T]) -> T:
    return msgspec.convert(dict(request.query_params), shape, strict=False)


def _json(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, media_type="application/json")


def _refuse(request: Request, error: Exception) -> Response:
    code = error.code if isinstance(error, OutliveError) else InvalidArguments.code
    return _json({"error": {"code": code, "message": storable(str(error))}}, _STATUS.get(code, 409))
