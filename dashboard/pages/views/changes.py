"""The Changes tab, a call's files, and the diffs that both load on request."""

from uuid import UUID

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import path, reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from dashboard.access.once import once
from dashboard.access.roles import actor_of, can_operate, role_of
from dashboard.pages import changed_files, comments, diffs
from dashboard.pages.changed_files import ShownFile
from dashboard.pages.changes_page import ChangesPage
from dashboard.pages.forms import Text
from dashboard.pages.fragments import assemble
from dashboard.pages.views.answers import done, operation
from sessions_app import actions
from sessions_app.files import reading
from sessions_app.mirrors.sources import Ability, abilities_of
from sessions_app.models import Attempt, Part, Session
from sessions_app.refusals import Refused
from sessions_app.timeline.wording import counted
from sessions_app.vocabulary import Review

WHOLE_FILE = 1_000_000
# A call with no more files than this shows their diffs as soon as its fold is opened.
FEW_FILES = 5


@require_safe
@never_cache
def changes(request: HttpRequest, pk: UUID) -> HttpResponse:
    session = get_object_or_404(Session, pk=pk)
    if session.parent_id:
        return redirect("changes", session.root_id)
    actions.look_at_files(pk)
    fragments = assemble(ChangesPage(pk, role_of(request.user)).fragments())
    context = {name.replace("-", "_"): html for name, html in fragments.items()}
    more = {"session": session, "takes_comments": _takes_comments(request, session)}
    return render(request, "changes/page.html", context | more)


@require_safe
@never_cache
def tree_diff(request: HttpRequest, pk: UUID) -> HttpResponse:
    root, wanted = get_object_or_404(Session, pk=pk, parent=None), request.GET.get("path")
    for file in reading.changes_of(root).files:
        if file.change.path == wanted:
            return _diff(request, root, ShownFile(file.change), of_tree=file)
    raise Http404


@require_safe
def call_files(request: HttpRequest, pk: UUID) -> HttpResponse:
    call = get_object_or_404(Part, pk=pk)
    address = reverse("call-diff", args=[pk])
    files = changed_files.in_order(ShownFile(change, address) for change in call.changes or ())
    context = {
        "files": files,
        "are_few": len(files) <= FEW_FILES,
        "unlisted": call.call_files.count - len(files),
    }
    return render(request, "changes/of_call.html", context)


@require_safe
def call_diff(request: HttpRequest, pk: UUID) -> HttpResponse:
    call = get_object_or_404(Part.objects.select_related("session"), pk=pk)
    for change in call.changes or ():
        if change.path == request.GET.get("path"):
            return _diff(request, call.session, ShownFile(change), call)
    raise Http404


@require_safe
def to_call(request: HttpRequest, pk: UUID) -> HttpResponse:
    """A link to a card, for whoever knows only the call's id."""
    step = get_object_or_404(Attempt, parts=pk)
    return redirect(f"{reverse('session', args=[step.session_id])}?from={step.position}#part-{pk}")


@operation()
@once
def send_comments(request: HttpRequest, pk: UUID) -> HttpResponse:
    written = comments.parse(request.POST.get("comments", ""))
    message = Text(required=False).to_python(request.POST.get("prompt"))
    actions.submit_prompt(pk, comments.as_prompt(message, written), actor_of(request))
    what = counted(len(written), "comment") if written else "your message"
    return done(request, reverse("changes", args=[pk]), f"Sent {what} to the agent.")


def _diff(
    request: HttpRequest,
    session: Session,
    file: ShownFile,
    call: Part | None = None,
    of_tree: reading.TreeFile | None = None,
) -> HttpResponse:
    name, remarks, patch = file.change.path, file.remarks, ""
    try:
        patch = _patch(session, name, call) if file.lines else ""
    except Refused as refusal:
        remarks.append(str(refusal))
    diff = diffs.read(name, patch, whole="whole" in request.GET)
    context = {
        "session": session,
        "of_tree": of_tree,
        "remarks": remarks,
        "is_clipped": patch.endswith(reading.CLIPPED),
        "diff": diff,
        "rows": diffs.as_html(diff, call is None and _takes_comments(request, session)),
    }
    return render(request, "changes/diff.html", context)


def _patch(session: Session, name: str, call: Part | None) -> str:
    """With the whole file around the changes, unless that would crowd some of them out."""
    patch = reading.diff_of(session, name, call, context=WHOLE_FILE)
    return reading.diff_of(session, name, call) if patch.endswith(reading.CLIPPED) else patch


def _takes_comments(request: HttpRequest, root: Session) -> bool:
    is_there = root.review != Review.DISCARDED and Ability.PROMPT in abilities_of(root)
    return is_there and can_operate(request.user)


urlpatterns = [
    path("sessions/<uuid:pk>/changes/", changes, name="changes"),
    path("sessions/<uuid:pk>/changes/diff/", tree_diff, name="tree-diff"),
    path("sessions/<uuid:pk>/comments/", send_comments, name="comments"),
    path("tool-calls/<uuid:pk>/", to_call, name="call"),
    path("tool-calls/<uuid:pk>/files/", call_files, name="call-files"),
    path("tool-calls/<uuid:pk>/files/diff/", call_diff, name="call-diff"),
]
