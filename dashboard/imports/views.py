import json
from collections.abc import AsyncIterator
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any
from uuid import UUID

import msgspec
from asgiref.sync import sync_to_async
from django.conf import settings
from django.core.files.uploadedfile import UploadedFile
from django.http import HttpRequest, HttpResponse, JsonResponse, StreamingHttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import redirect, render
from django.template.loader import render_to_string
from django.views.decorators.http import require_http_methods, require_POST

from dashboard.access.roles import Role, actor_of, requires
from sessions_app import importing
from sessions_app.importing import choosing, entries
from sessions_app.importing.entries import Entry
from sessions_app.mirrors import sources
from sessions_app.models import Session
from sessions_app.refusals import Invalid, Refused

MAX_LISTED = 200
# The page's script asks for this, and is then told of the progress.
PROGRESS_TYPE = "application/x-ndjson"
_NOTHING_CHOSEN = "Choose a file, or a folder with JSON files in it."


@dataclass
class Outcome:
    # By session: why its file changed nothing, if it did not.
    remarks: dict[UUID, str] = field(default_factory=dict)
    refusals: list[str] = field(default_factory=list)
    status: int = 200

    def take(self, file: "UploadedFile[bytes]", actor: str) -> None:
        for each in importing.Import([_entry(file)], actor):
            self.note(each)

    def note(self, each: entries.Outcome) -> None:
        if isinstance(each, Refused):
            self.refusals.append(str(each))
            self.status = each.status
        else:
            self.remarks.setdefault(each.session_id, each.remark)

    def only_session(self) -> Session | None:
        """It is shown at once, where there is nothing else to say."""
        is_plain = list(self.remarks.values()) == [""] and not self.refusals
        return Session.objects.get(pk__in=self.remarks) if is_plain else None

    def context(self) -> dict[str, Any]:
        shown = Session.objects.filter(pk__in=list(self.remarks)[:MAX_LISTED])
        return {
            "imported": [(each, self.remarks[each.pk]) for each in shown.order_by("-created_at")],
            "count": len(self.remarks),
            "refusals": self.refusals,
        }


@require_http_methods(["GET", "HEAD", "POST"])
@requires(Role.OPERATOR)
def upload(request: HttpRequest) -> HttpResponseBase:
    outcome = Outcome()
    if request.method == "POST":
        run = importing.Import(_entries_of(request), actor_of(request))
        if not run.total:
            outcome.note(Invalid(_NOTHING_CHOSEN))
        if request.headers.get("Accept") == PROGRESS_TYPE:
            unbuffered = {"X-Accel-Buffering": "no"}
            return StreamingHttpResponse(_told(run, outcome), PROGRESS_TYPE, headers=unbuffered)
        for each in run:
            outcome.note(each)
    if session := outcome.only_session():
        return redirect(session)
    context = outcome.context() | {
        "is_over": request.method == "POST",
        "sources": sources.able_to(sources.Ability.IMPORT),
        "suffixes": " ".join(choosing.SUFFIXES),
        "max_megabytes": importing.MAX_BYTES // 1000**2,
        "max_gigabytes": importing.MAX_UPLOAD_BYTES // 1000**3,
        "max_files": settings.DATA_UPLOAD_MAX_NUMBER_FILES,
    }
    return render(
        request, "imports/page.html", context, status=200 if outcome.remarks else outcome.status
    )


@require_POST
@requires(Role.OPERATOR)
def choose(request: HttpRequest) -> HttpResponse:
    """Given a folder's paths, says which to send, so that no other file leaves the browser."""
    paths = list(map(PurePath, _decoded(request.body, list[str])))
    chosen = [path for path in choosing.chosen_among(paths) if not choosing.is_credentials(path)]
    sidecars = {sidecar for path in chosen for sidecar in choosing.sidecars_of(path)}
    return JsonResponse({"paths": [str(p) for p in (*chosen, *sidecars.intersection(paths))]})


def _decoded(text: str | bytes, shape: Any) -> list[Any]:
    try:
        return list(msgspec.json.decode(text, type=shape))
    except ValueError:
        return []


def _entry(file: "UploadedFile[bytes]", path: str = "", modified: float = 0) -> Entry:
    name = path or file.name or ""
    return Entry(name, PurePath(name), lambda: nullcontext(file), file.size or 0, modified)


def _entries_of(request: HttpRequest) -> list[Entry]:
    """Without the page's script, a browser sends all that a folder holds, and by name alone."""
    folder = request.FILES.getlist("folder")
    places = _decoded(request.POST.get("places", ""), list[tuple[str, float]])
    if len(places) == len(folder):
        found = [_entry(file, *place) for file, place in zip(folder, places, strict=True)]
        in_folder = entries.chosen_from({each.path: each for each in found})
    else:
        in_folder = [_entry(file) for file in folder if importing.is_wanted(file.name or "")]
    return [*map(_entry, request.FILES.getlist("files")), *in_folder]


async def _told(run: importing.Import, outcome: Outcome) -> AsyncIterator[str]:
    """A line of JSON for each step of progress, and one for the end."""
    outcomes, told = iter(run), 0
    while each := await sync_to_async(lambda: next(outcomes, None))():
        outcome.note(each)
        if run.done > told:
            told = run.done
            yield json.dumps({"done": run.done, "total": run.total}) + "\n"
    yield json.dumps(await sync_to_async(_ending)(outcome)) + "\n"


def _ending(outcome: Outcome) -> dict[str, str]:
    if session := outcome.only_session():
        return {"url": session.get_absolute_url()}
    return {"html": render_to_string("imports/outcome.html", outcome.context())}
