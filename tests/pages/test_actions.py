from uuid import uuid4

import pytest
from django.test import Client

from sessions_app import actions
from sessions_app.models import Event, Session, Turn
from tests.pages import scene
from tests.support.record import MODEL, OTHER_MODEL, call, task, text

NEW = {
    "prompt": "Fix it.\r\nPlease.",
    "model": MODEL,
    "approvals": "ask",
    "on_interrupt": "resume",
    "on_subagent_drop": "wait",
}


def cut_session(record, **options):
    session = record.start(**options)
    record.drop(session, text("Hm"))
    return session


def preview(visitor, *sessions):
    """The page, and what its form would send."""
    page = visitor.get("/sessions/resume/", session=[session.pk for session in sessions])
    names = ("session", "turn")
    return page, {n: [i.attributes["value"] for i in page.all("input", name=n)] for n in names}


def test_a_new_session_has_what_was_chosen(operator):
    operator.submit("/sessions/new/", 302, **NEW, budget_usd="2.5", title="Nul\x00")

    session = Session.objects.get()
    assert (session.on_interrupt, session.on_subagent_drop) == ("resume", "wait")
    assert (session.budget_usd, session.created_by, session.title) == (2.5, "operator", "Nul\ufffd")
    assert session.current_turn.prompt == "Fix it.\nPlease."


@pytest.mark.parametrize(
    ("field", "value", "status", "cause"),
    [
        ("model", "tset/model", 422, "Did you mean 'test'?"),
        ("model", "model", 422, "provider/name"),
        ("variant", "deep", 422, "no variant named 'deep'"),
        ("workspace", "/etc", 422, "outside tools.workspace_roots"),
        ("budget_usd", "-1", 422, "above zero"),
        ("budget_usd", "nan", 422, "Enter a number"),
        ("approvals", "never", 422, "not one of the available choices"),
        ("prompt", " \n ", 422, "The prompt is blank."),
        pytest.param("prompt", "x" * (2**20 + 1), 413, "over 1 MiB", id="huge"),
    ],
)
def test_bad_input_is_named_beside_its_field_and_nothing_typed_is_lost(
    operator, field, value, status, cause
):
    given = {**NEW, "title": "Kept", field: value}

    page = operator.submit("/sessions/new/", status, **given)

    assert cause in page.one(id=f"id_{field}_error").text
    assert page.one("textarea", name="prompt").text == " ".join(given["prompt"].split())
    assert page.one(name="title").attributes["value"] == "Kept"
    assert not Session.objects.exists()


def test_a_follow_up_can_switch_model_and_a_note_steers_without_a_turn(record, operator):
    session = record.start()
    path = f"/sessions/{session.pk}/send/"

    operator.press(path, prompt="Be brief.", as_note="")
    operator.press(path, prompt="Again.", model=OTHER_MODEL)

    assert list(session.notes.values_list("text", "created_by")) == [("Be brief.", "operator")]
    assert session.turns.get(prompt="Again.").model == OTHER_MODEL
    assert "no provider named" in operator.press(path, 422, prompt="Go", model="no/such").text
    assert session.turns.count() == 2


def test_always_approves_like_calls_and_a_second_answer_is_refused(record, operator):
    session = record.start(approvals="ask")
    record.reply(session, call("shell", command="git status"), call("shell", command="git log"))
    first, _ = record.calls(session)
    path = f"/tool-calls/{first.pk}/approve/"

    assert "first whole words" in operator.press(path, 422, always="on", begins_with="rm").text
    operator.press(path, always="on", begins_with="git")
    record.run_tool(session)

    assert [part.state for part in record.calls(session)] == ["completed", "running"]
    assert "answered already" in operator.press(path, 409).text


def test_the_model_gets_the_reason_for_a_denial(record, operator):
    session = record.start(approvals="ask")
    record.reply(session, call("write", path="a", content="b"))
    [part] = record.calls(session)

    operator.press(f"/tool-calls/{part.pk}/deny/", reason="Not there.")

    assert "Their reason: Not there." in operator.get(f"/tool-calls/{part.pk}/told/").text
    assert "Denied by operator" in operator.get(session).text


def settings_form(visitor, path):
    """What the form would send if nothing were edited."""
    hidden = [i.attributes for i in visitor.get(path).all("input", type="hidden")]
    shown = {a["name"]: a.get("value", "") for a in hidden if a["name"].startswith("initial-")}
    return shown | {name.removeprefix("initial-"): value for name, value in shown.items()}


def test_settings_keep_bad_input_and_another_persons_change(record, operator):
    session = record.start(title="Old")
    path = f"/sessions/{session.pk}/settings/"
    form = settings_form(operator, path) | {"title": "New"}
    actions.update_session(session.pk, "ada", approvals="ask")

    refused = operator.press(path, 422, **form | {"budget_usd": "0"}).one("dialog")
    assert refused.one(name="title").attributes["value"] == "New"
    assert refused.one(name="initial-title").attributes["value"] == "Old"
    assert record.fresh(session).title == "Old"

    operator.press(path, **form | {"budget_usd": "3"})
    changed = record.fresh(session)
    assert (changed.title, changed.budget_usd, changed.approvals) == ("New", 3, "ask")


def test_a_trees_standing_approvals_are_shown_and_withdrawn_on_a_childs_page(record, operator):
    root = record.start(approvals="ask")
    record.reply(root, task("Child"))
    [child] = record.children(root)
    record.reply(child, call("shell", command="git status"))
    actions.approve(record.calls(child)[0].pk, "ada", always=True)
    assert "git status Withdraw" in operator.get(child).one(id="side").text

    operator.press(f"/sessions/{child.pk}/withdraw-grants/")

    assert record.fresh(root).grants == []


def test_a_preview_names_what_is_in_doubt_and_changes_nothing(record, operator):
    session = record.start()
    record.reply(session, call("shell", command="make deploy"))
    record.lose_worker(session)

    page, form = preview(operator, session)
    assert "shell: make deploy started, and its outcome is unknown" in page.text
    assert session.turns.count() == 1

    operator.press("/sessions/resume/", **form, model=OTHER_MODEL)
    assert (record.turn(session).trigger, record.turn(session).model) == ("resume", OTHER_MODEL)


def test_an_old_preview_does_not_resume_a_later_turn(record, operator):
    session = cut_session(record)
    _, form = preview(operator, session)
    operator.press("/sessions/resume/", **form)
    record.drop(session, text("Hm again"))

    assert "nothing to resume" in operator.press("/sessions/resume/", 409, **form).text
    assert session.turns.count() == 2


def test_a_spent_budget_must_be_raised_to_resume(record, operator):
    session = record.start(budget_usd=0.001)
    record.reply(session, call("read", path="a"))
    record.run_tool(session)
    _, form = preview(operator, session)

    assert "already spent" in operator.press("/sessions/resume/", 422, **form).text
    Session.objects.update(model="gone/model")
    operator.press("/sessions/resume/", 422, **form, budget_usd="1")
    assert record.fresh(session).budget_usd == 0.001, "a refusal changes nothing"
    operator.press("/sessions/resume/", **form, budget_usd="1", model=MODEL)

    assert (record.fresh(session).budget_usd, record.turn(session).state) == (1, "queued")


def test_a_bulk_restart_passes_over_what_someone_else_resumed(record, operator):
    sessions = [cut_session(record) for _ in range(3)]
    _, form = preview(operator, *sessions)
    operator.press("/sessions/resume/", **preview(operator, sessions[0])[1])

    answer = operator.press("/sessions/resume/", **form)

    assert answer.text.startswith("Restarted 2 sessions. 1 could not be.")
    assert Turn.objects.filter(trigger="resume").count() == 3


def test_a_bulk_dismissal_takes_only_those_named_off_the_list(record, operator):
    *named, other = (cut_session(record) for _ in range(3))
    operator.press("/sessions/dismiss/", session=[session.pk for session in named])
    assert list(Session.objects.filter(needs_person=True)) == [other]
    assert "nothing to dismiss" in operator.press("/sessions/dismiss/", session=named[0].pk).text


@pytest.mark.parametrize(("given", "status"), [("x", 422), ([], 422), (uuid4(), 404)], ids=type)
def test_a_bad_choice_of_sessions_is_refused(operator, given, status):
    assert "session" in operator.press("/sessions/dismiss/", status, session=given).text


def test_a_viewer_sees_no_control_and_may_use_none(record, viewer):
    ids = scene.build(MODEL, record)
    asking = Session.objects.get(title="Bisect").parts.get().pk
    events = Event.objects.count()

    for place in ("/", "/sessions/", *(f"/sessions/{pk}/" for pk in ids.values())):
        # Those with only an icon move about the page.
        assert set(viewer.get(place).one("main").buttons) <= {"Search", "Latest", ""}
        assert "hx-post" not in viewer.client.get(place).text
    for path in (
        *("/demo/", "/sessions/new/", "/sessions/resume/"),
        *("/sessions/dismiss/", "/sessions/undismiss/"),
        *(
            f"/sessions/{ids['working']}/{action}/"
            for action in ("send", "stop", "settings", "withdraw-grants")
        ),
        *(f"/tool-calls/{asking}/{answer}/" for answer in ("approve", "deny")),
    ):
        answer = viewer.press(path, 403, **NEW, session=ids["cut_off"])
        assert answer.text == "This needs the operator role, and yours is viewer."
    assert Event.objects.count() == events


def test_an_action_needs_a_post_with_its_csrf_token(record, operator):
    session = record.start()
    path = f"/sessions/{session.pk}/stop/"
    strict = Client(enforce_csrf_checks=True)
    strict.cookies = operator.client.cookies

    assert "Reload the page" in strict.post(path).text
    assert strict.get(path).status_code == 405
    assert record.fresh(session).state == "queued"
    operator.press(path)
    assert "Stopped by operator." in operator.get(session).text


def test_a_stranger_is_sent_to_sign_in(record, client):
    session = record.start()
    for path in ("/", "/sessions/", "/insights/", "/workers/", session.get_absolute_url()):
        assert client.get(path).url.startswith("/login/")


def test_error_pages_say_what_happened_in_our_words(operator, monkeypatch):
    assert "nothing at this address" in operator.get(f"/sessions/{uuid4()}/", 404).text

    monkeypatch.setattr("dashboard.pages.lists.workers", lambda: 1 / 0)
    operator.client.raise_request_exception = False
    assert operator.get("/workers/", 500).one("h1").text == "Turnwatch hit an error of its own"
