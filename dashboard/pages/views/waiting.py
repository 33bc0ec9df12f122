"""What ends a wait: an answer to a question, or the release of a session that follows another."""

from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.urls import path

from dashboard.access.roles import actor_of
from dashboard.pages.views.answers import done, operation
from sessions_app import actions
from sessions_app.models import Session


@operation()
def answer(request: HttpRequest, pk: UUID) -> HttpResponse:
    # A browser sends each line break of a text box as CRLF.
    text = request.POST.get("text", "").replace("\r\n", "\n")
    call = actions.answer(pk, actor_of(request), text)
    return done(request, Session(pk=call.session_id).get_absolute_url())


@operation()
def release(request: HttpRequest, pk: UUID) -> HttpResponse:
    actions.release(pk, actor_of(request))
    return done(request, Session(pk=pk).get_absolute_url())


urlpatterns = [
    path("tool-calls/<uuid:pk>/answer/", answer, name="answer"),
    path("sessions/<uuid:pk>/release/", release, name="release"),
]
