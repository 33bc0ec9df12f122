"""Keep, Discard, Revert and Fork. A GET shows what would happen, and the POST does only that."""

from typing import Any
from uuid import UUID

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import path

from dashboard.access.once import key_of, new_key
from dashboard.access.roles import actor_of
from dashboard.pages import changed_files
from dashboard.pages.changed_files import ShownFile
from dashboard.pages.forms import Form, Text
from dashboard.pages.views.answers import dialog, done, operation
from sessions_app import actions, catalog
from sessions_app.files import reading, reverting
from sessions_app.files.values import FileChange
from sessions_app.models import Attempt, Part, Session
from sessions_app.refusals import Conflict, Refused
from sessions_app.review.deciding import stamp
from sessions_app.timeline import standing
from sessions_app.timeline.wording import counted
from sessions_app.vocabulary import Review

FILES_IN_A_PREVIEW = 100


class DecisionForm(Form):
    # What the preview was made from. Without it, a post would act on files that nobody saw.
    shown = Text(error_messages={"required": "Read this preview first."})
    merge = forms.BooleanField(required=False)


class ForkForm(Form):
    prompt = Text(
        label="Prompt",
        required=False,
        help_text="Leave it empty to have this step asked again.",
        widget=forms.Textarea({"rows": 3}),
    )
    model = Text(
        required=False,
        help_text="Leave it empty to keep the model.",
        widget=forms.TextInput({"list": "models", "autocomplete": "off", "spellcheck": "false"}),
    )
    once = Text(required=False, initial=new_key, widget=forms.HiddenInput)

    def clean(self) -> None:
        super().clean()
        self.check("model", catalog.require_provider)


@operation("GET", "POST")
def keep(request: HttpRequest, pk: UUID) -> HttpResponse:
    form = DecisionForm(request.POST if request.method == "POST" else None)
    if form.is_valid():
        given = form.cleaned_data
        try:
            kept = actions.keep(pk, actor_of(request), given["merge"], given["shown"])
        except Refused as refusal:
            form.refuse(refusal)
        else:
            merged = f", and merged into {kept.merged_into}" if kept.merged_into else ""
            return done(request, _page_of(pk), f"Kept “{_root_of(pk)}” as {kept.branch}{merged}.")
    actions.look_at_files(pk)
    # The preview comes first, so that the files below are never older than its stamp.
    preview, root = actions.preview_keep(pk), _root_of(pk)
    is_kept = root.review == Review.KEPT
    if is_kept and root.merged_into:
        raise Conflict(f"This work was kept already, and merged into {root.merged_into}.")
    context = {"preview": preview, "is_kept": is_kept, **_work_of(root)}
    heading = f"{'Merge' if is_kept else 'Keep'} “{root}”"
    return dialog(request, "dialogs/keep.html", form, heading=heading, **context)


@operation("GET", "POST")
def discard(request: HttpRequest, pk: UUID) -> HttpResponse:
    form = DecisionForm(request.POST if request.method == "POST" else None)
    if form.is_valid():
        try:
            actions.discard(pk, actor_of(request), form.cleaned_data["shown"])
        except Refused as refusal:
            form.refuse(refusal)
        else:
            news = f"Discarded “{_root_of(pk)}”. The record and the changes stay."
            return done(request, _page_of(pk), news)
    actions.look_at_files(pk)
    root = _root_of(pk)
    if root.review != Review.OPEN:
        decided = standing.of_review(root)
        raise Conflict(f"{decided.words}." if decided else "This session has no branch to discard.")
    context = {"heading": f"Discard “{root}”", "verb": "Discard", "shown": stamp(root)}
    return dialog(request, "dialogs/discard.html", form, **context, **_work_of(root))


@operation("GET", "POST")
def revert(request: HttpRequest, pk: UUID) -> HttpResponse:
    """It needs no stamp: what a call changed is fixed, and a later change to that is refused."""
    call = get_object_or_404(Part, pk=pk, type="tool")
    form, count = Form(request.POST if request.method == "POST" else None), call.call_files.count
    if form.is_valid():
        try:
            actions.revert(pk, actor_of(request))
        except Refused as refusal:
            form.refuse(refusal)
        else:
            return done(request, _page_of(call.session_id), f"Reverted {counted(count, 'file')}.")
    preview = reverting.preview(pk)
    context = {"call": call, "preview": preview, **_files(preview.changes, count)}
    return dialog(request, "dialogs/revert.html", form, heading="Revert this call", **context)


@operation("GET", "POST")
def fork(request: HttpRequest, pk: UUID) -> HttpResponse:
    step = get_object_or_404(Attempt, pk=pk)
    form = ForkForm(request.POST if request.method == "POST" else None)
    if form.is_valid():
        prompt, model = (form.cleaned_data[name] or None for name in ("prompt", "model"))
        try:
            new = actions.fork(
                step.session_id, pk, actor_of(request), prompt, model, key_of(request)
            )
        except Refused as refusal:
            form.refuse(refusal)
        else:
            return done(
                request, _page_of(new.pk), "The fork has started.", leads_to=_page_of(new.pk)
            )
    context = {
        "heading": f"Fork from just before step {step.step}",
        "preview": actions.preview_fork(step.session_id, pk),
        "models": catalog.offered_models(),
    }
    return dialog(request, "dialogs/fork.html", form, **context)


def _root_of(pk: UUID) -> Session:
    return get_object_or_404(Session, tree=pk)


def _page_of(pk: UUID) -> str:
    return Session(pk=pk).get_absolute_url()


def _work_of(root: Session) -> dict[str, Any]:
    changes = reading.changes_of(root)
    files = _files([file.change for file in changes.files], changes.count)
    return {"root": root, "check": standing.of_check(root), "unknown": changes.unknown, **files}


def _files(changes: list[FileChange], count: int) -> dict[str, Any]:
    files = changed_files.in_order(map(ShownFile, changes))[:FILES_IN_A_PREVIEW]
    return {"files": files, "count": count, "unlisted": count - len(files)}


urlpatterns = [
    path("sessions/<uuid:pk>/keep/", keep, name="keep"),
    path("sessions/<uuid:pk>/discard/", discard, name="discard"),
    path("tool-calls/<uuid:pk>/revert/", revert, name="revert"),
    path("attempts/<uuid:pk>/fork/", fork, name="fork"),
]
