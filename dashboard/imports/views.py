from dataclasses import dataclass, field
from uuid import UUID

from django.conf import settings
from django.core.files.uploadedfile import UploadedFile
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from dashboard.access.roles import Role, actor_of, requires
from sessions_app import importing
from sessions_app.mirrors import sources
from sessions_app.models import Session
from sessions_app.refusals import Refused

MAX_LISTED = 200


@dataclass
class Outcome:
    # By session: why its file changed nothing, if it did not.
    remarks: dict[UUID, str] = field(default_factory=dict)
    refusals: list[str] = field(default_factory=list)
    status: int = 200

    def take(self, file: "UploadedFile[bytes]", actor: str) -> None:
        for each in importing.outcomes_of_stream(file, file.name or "", actor, file.size or 0):
            if isinstance(each, Refused):
                self.refusals.append(str(each))
                self.status = each.status
            else:
                self.remarks.setdefault(each.session_id, each.remark)


@require_http_methods(["GET", "HEAD", "POST"])
@requires(Role.OPERATOR)
def upload(request: HttpRequest) -> HttpResponse:
    outcome = _import_all(request) if request.method == "POST" else Outcome()
    shown = Session.objects.filter(pk__in=list(outcome.remarks)[:MAX_LISTED])
    if list(outcome.remarks.values()) == [""] and not outcome.refusals:
        return redirect(shown.get())
    context = {
        "imported": [(each, outcome.remarks[each.pk]) for each in shown.order_by("created_at")],
        "count": len(outcome.remarks),
        "refusals": outcome.refusals,
        "sources": sources.able_to(sources.Ability.IMPORT),
        "max_megabytes": importing.MAX_BYTES // 1000**2,
        "max_gigabytes": importing.MAX_UPLOAD_BYTES // 1000**3,
        "max_files": settings.DATA_UPLOAD_MAX_NUMBER_FILES,
    }
    return render(
        request, "imports/page.html", context, status=200 if outcome.remarks else outcome.status
    )


def _import_all(request: HttpRequest) -> Outcome:
    # A browser sends everything that a folder holds.
    in_folder = [f for f in request.FILES.getlist("folder") if importing.is_wanted(f.name or "")]
    files = [*request.FILES.getlist("files"), *in_folder]
    if not files:
        return Outcome(refusals=["Choose a file, or a folder with JSON files in it."], status=422)
    outcome = Outcome()
    for file in files:
        outcome.take(file, actor_of(request))
    return outcome
