"""The console, the admin and the API each say what became of an order to a watched session."""

import pytest

from dashboard.access.roles import Role
from sessions_app.mirrors import remote
from tests.api.caller import Caller, refusal
from tests.controls.props import in_the_admin
from tests.mirrors.made import V1, shown
from tests.pages.visitor import Visitor

pytestmark = [
    pytest.mark.usefixtures("watching"),
    pytest.mark.parametrize("server", [V1], indirect=True),
]


def test_a_stop_without_effect_is_called_a_success_nowhere(server, monkeypatch, admin_client):
    monkeypatch.setattr(remote, "PATIENCE_SECONDS", 0.1)
    server.set("ses_1", V1.user(), V1.open_reply(), busy=True)
    session, api = shown("ses_1", "running: streaming"), Caller.with_role(Role.OPERATOR)

    told = [
        Visitor("operator").press(f"/sessions/{session.pk}/stop/", 409).text,
        in_the_admin(admin_client, "stop", session),
        refusal(api.post(f"/sessions/{session.pk}/cancel"))[1],
        api.post("/sessions/cancel", {"sessions": [{"id": str(session.pk)}]}).text,
    ]

    assert ["still at work" in each and "Stopped 1" not in each for each in told] == [True] * 4


def test_the_api_previews_the_resume_of_a_watched_session(server):
    server.set("ses_1", V1.user(), V1.open_reply())
    session = shown("ses_1", "aborted: aborted")

    preview = Caller.with_role(Role.VIEWER).get(f"/sessions/{session.pk}/resume").json()

    assert preview["turn_id"] == str(session.current_turn_id)
    assert "opencode is asked to go on" in preview["asked_again"]
