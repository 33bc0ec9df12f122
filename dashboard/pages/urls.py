from django.contrib.auth.decorators import login_not_required
from django.templatetags.static import static
from django.urls import path
from django.views.generic import RedirectView

from dashboard.pages.views import (
    acting,
    changes,
    deciding,
    given,
    reading,
    recovering,
    session,
    waiting,
)

urlpatterns = [
    path("", reading.overview, name="overview"),
    path("look-at-ready/", reading.look_at_ready, name="look-at-ready"),
    path("insights/", reading.insights, name="insights"),
    path("workers/", reading.workers, name="workers"),
    path("signed-in/", reading.signed_in),
    path("favicon.ico", login_not_required(RedirectView.as_view(url=static("console/icon.svg")))),
    path("demo/", acting.run_demo, name="demo"),
    path("sessions/", reading.sessions, name="sessions"),
    path("sessions/new/", acting.new_session, name="new-session"),
    path("sessions/resume/", recovering.resume, name="resume"),
    path("sessions/dismiss/", recovering.dismiss, name="dismiss"),
    path("sessions/undismiss/", recovering.undismiss, name="undismiss"),
    path("sessions/<uuid:pk>/next-review/", reading.next_review, name="next-review"),
    path("sessions/<uuid:pk>/given/", given.given, name="given"),
    path("sessions/<uuid:pk>/send/", acting.send, name="send"),
    path("sessions/<uuid:pk>/stop/", acting.stop, name="stop"),
    path("sessions/<uuid:pk>/settings/", acting.session_settings, name="session-settings"),
    path("sessions/<uuid:pk>/withdraw-grants/", acting.withdraw_grants, name="withdraw-grants"),
    path("tool-calls/<uuid:pk>/approve/", acting.approve, name="approve"),
    path("tool-calls/<uuid:pk>/deny/", acting.deny, name="deny"),
    *changes.urlpatterns,
    *deciding.urlpatterns,
    *waiting.urlpatterns,
    *session.urlpatterns,
]
