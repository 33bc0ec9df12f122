from uuid import uuid4

import pytest
from django.db import OperationalError

from sessions_app import actions
from sessions_app.models import Event, Session
from tests.api.caller import refusal
from tests.support.record import MODEL, call

MIB = 1024 * 1024
NASTY = "a\x00b\ud83dc"


@pytest.mark.parametrize(
    ("body", "status", "named"),
    [
        ({"model": "nope/model"}, 422, "nope"),
        ({"model": f"{MODEL}{NASTY}"}, 422, "provider/name"),
        ({"model": MODEL, "variant": "deep"}, 422, "variant"),
        ({"model": MODEL, "variant": NASTY}, 422, "variant"),
        ({"model": MODEL, "prompt": " \n"}, 422, "blank"),
        ({"model": MODEL, "prompt": "x" * (MIB + 1)}, 413, "1 MiB"),
        ({"model": MODEL, "prompt": "x" * (9 * MIB)}, 413, "1 MiB"),
        ({"model": MODEL, "prompt": 7}, 422, "prompt must be a valid string"),
        ({"model": MODEL, "title": "x" * 201}, 422, "title"),
        ({"model": MODEL, "workspace": "/"}, 422, "workspace_roots"),
        ({"model": MODEL, "workspace": f"/{NASTY}"}, 422, "workspace"),
        ({"model": MODEL, "approvals": "never"}, 422, "approvals must be 'ask' or 'auto'"),
        ({"model": MODEL, "approvals": NASTY}, 422, "approvals"),
        ({"model": MODEL, "budget_usd": -1}, 422, "budget_usd"),
        ({"model": MODEL, "budget_usd": True}, 422, "budget_usd"),
        ({"model": MODEL, "budget_usd": 10**400}, 422, "budget_usd"),
        ({"model": MODEL, "promt": "Go."}, 422, "promt is not a known field"),
        ({"model": MODEL, NASTY: 1}, 422, "must be"),
        ({"prompt": "Go."}, 422, "model is required"),
        (None, 422, "The body is required"),
        ([], 422, "The body must be a JSON object"),
        (b'{"model": ', 422, "not valid JSON: Expecting value: line 1 column 11"),
        (b'{"model": "\xff"}', 422, "not valid JSON"),
        (b'{"model": "test/model", "budget_usd": NaN}', 422, "JSON has no NaN"),
        (b'{"model": "test/model", "budget_usd": 1e999}', 422, "budget_usd"),
        (b"[" * 100_000, 422, "nested too deeply"),
    ],
    ids=lambda value: ascii(value)[:60],
)
def test_a_bad_session_is_refused_by_its_cause_and_nothing_is_stored(api, body, status, named):
    answered, detail = refusal(api.post("/sessions", body))
    assert (answered, named in detail) == (status, True), detail
    assert not Session.objects.exists()


@pytest.mark.parametrize(
    ("method", "route", "body"),
    [
        ("POST", "/turns", {"prompt": ""}),
        ("POST", "/turns", {"prompt": "Go.", "model": "nope/model"}),
        ("POST", "/notes", {"text": " "}),
        ("POST", "/resume", {"turn_id": "last"}),
        ("PATCH", "", {"title": "Kept?", "budget_usd": 0}),
        ("PATCH", "", {"approvals": None}),
        ("PATCH", "", {"model": MODEL}),
    ],
)
def test_a_bad_change_leaves_no_event(api, record, method, route, body):
    session = record.start()
    assert refusal(api.send(method, f"/sessions/{session.pk}{route}", body))[0] == 422
    assert Event.objects.count() == session.last_seq


@pytest.mark.parametrize(
    "query",
    [
        *("cursor=x", "cursor=%00", "cursor=%C3%A9", "cursor=" + "f" * 32, "limit=0", "limit=ten"),
        *("limit=1001", "status=done", "status=%00", "attention=maybe", "parent_id=%00"),
        *("statu=running", "&".join(["q=a"] * 1001)),
    ],
    ids=lambda query: query[:20],
)
def test_a_bad_filter_is_refused(api, query):
    assert refusal(api.client.get(f"/api/v1/sessions?{query}"))[0] == 422


@pytest.mark.parametrize("words", ["%00", "%ED%A0%BD", '"', "a*%20OR%20(", "%27;--", "%5C:%26"])
def test_any_search_is_only_words(api, record, words):
    record.start("Fix the build")
    assert api.client.get(f"/api/v1/sessions?q={words}").json()["items"] == []


@pytest.mark.parametrize("prompt", ["x" * MIB, "\x01" * MIB], ids=["plain", "all escaped"])
def test_a_prompt_of_exactly_one_mib_is_accepted(api, prompt):
    created = api.post("/sessions", {"model": MODEL, "prompt": prompt})
    assert created.json()["turns"][0]["prompt"] == prompt


def test_nul_and_half_a_surrogate_pair_are_made_safe(api, record):
    body = {"model": MODEL, "prompt": NASTY, "title": NASTY}
    created = api.post("/sessions", body, **{"Idempotency-Key": "\xff"}).json()
    path, safe = f"/sessions/{created['id']}", "a\ufffdb\ufffdc"
    assert created["title"] == created["turns"][0]["prompt"] == safe
    assert api.post(f"{path}/notes", {"text": NASTY}).json()["text"] == safe
    session = Session.objects.get()
    record.reply(session, call("shell", command=NASTY))
    denied = api.post(f"/tool-calls/{record.calls(session)[0].pk}/deny", {"reason": NASTY}).json()
    assert (denied["input"], safe in denied["told"]) == ({"command": safe}, True)
    assert api.get(path).status_code == 200


@pytest.mark.parametrize(
    ("method", "path"),
    [
        *(("GET", path) for path in ("", "/", "/nothing", "/sessions/7", "/sessions/%00")),
        *(("GET", f"/sessions/{{id}}{route}") for route in ("", "/events", "/resume")),
        *(("POST", f"/sessions/{{id}}/{route}") for route in ("cancel", "dismiss", "resume")),
        *(("POST", f"/tool-calls/{{id}}/{route}") for route in ("approve", "deny")),
        ("PATCH", "/sessions/{id}"),
    ],
)
def test_unknown_routes_and_ids_are_404_in_json(api, method, path):
    assert refusal(api.send(method, path.format(id=uuid4())))[0] == 404


def test_a_wrong_method_is_told_the_right_ones(api):
    status, detail = refusal(api.send("DELETE", "/sessions"))
    assert (status, "GET" in detail, "POST" in detail) == (405, True, True)


@pytest.mark.parametrize(("error", "status"), [(OperationalError, 503), (KeyError, 500)])
def test_our_own_failures_are_json_without_their_cause(api, monkeypatch, error, status):
    def fail(**_):
        raise error("hunter2")

    monkeypatch.setattr(actions, "create_session", fail)
    answered, detail = refusal(api.post("/sessions", {"model": MODEL}))
    assert (answered, "hunter2" in detail) == (status, False)
