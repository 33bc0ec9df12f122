from dashboard.access.roles import Role
from sessions_app.models import Event, Session
from tests.api.caller import Caller, refusal
from tests.support.record import MODEL, OTHER_MODEL, call, cut_call, task, text


def test_a_new_session_has_the_default_policies_and_a_queued_turn(api):
    response = api.post("/sessions", {"model": MODEL, "prompt": "Fix the build\nplease"})
    session = response.json()
    assert response.status_code == 201
    assert response["Location"] == f"/api/v1/sessions/{session['id']}"
    policies = [session[name] for name in ("approvals", "on_interrupt", "on_subagent_drop")]
    assert policies == ["ask", "ask", "report"]
    assert (session["title"], session["status"]) == ("Fix the build", "queued")
    assert [(turn["trigger"], turn["state"]) for turn in session["turns"]] == [("prompt", "queued")]
    assert set(Event.objects.values_list("actor", flat=True)) == {"the-operator"}


def test_a_session_without_a_prompt_is_idle(api):
    session = api.post("/sessions", {"model": MODEL, "title": None, "workspace": None}).json()
    assert (session["status"], session["turns"], session["usage"]) == ("idle", [], {})


def test_an_idempotency_key_creates_one_session_for_each_person(api):
    body, key = {"model": MODEL, "prompt": "Go."}, {"Idempotency-Key": "night-run"}
    first, again = (api.post("/sessions", body, **key) for _ in range(2))
    assert (again.status_code, again.json()["id"]) == (201, first.json()["id"])
    assert api.post("/sessions", {**body, "prompt": "Stay."}, **key).status_code == 409
    assert Caller.with_role(Role.ADMIN).post("/sessions", body, **key).status_code == 201
    assert Session.objects.count() == 2


def test_an_interrupted_turn_shows_its_text_and_the_call_that_did_not_run(api, record):
    session = record.start()
    record.drop(session, text("Building."), cut_call("shell"))
    read = api.get(f"/sessions/{session.pk}").json()
    assert (read["status"], read["attention"]) == ("interrupted", ["interrupted"])
    [turn] = read["turns"]
    error = {"kind": "transport", "message": "The connection to the provider dropped."}
    assert (turn["error"], turn["waiting_for"]) == (error | {"quote": None}, None)
    [attempt] = turn["attempts"]
    assert (attempt["finish"], attempt["usage"], attempt["model"]) == (None, None, MODEL)
    spoken, tool = attempt["parts"]
    assert spoken["text"] == "Building."
    expected = {"state": "not_run", "reason": "stream_dropped", "input": None, "output": None}
    assert expected.items() <= tool.items()


def test_a_long_session_can_be_read_from_its_end(api, record):
    session = record.start()
    for number in range(3):
        record.reply(session, call("read", path=str(number)))
        record.run_tool(session)
    last = api.get(f"/sessions/{session.pk}", limit=2).json()
    first = api.get(f"/sessions/{session.pk}", limit=2, before=last["earlier"]).json()
    steps = [
        [attempt["step"] for attempt in page["turns"][0]["attempts"]] for page in (first, last)
    ]
    assert (steps, first["earlier"]) == ([[1], [2, 3]], None)


def test_patch_changes_only_what_is_sent_and_null_lifts_the_budget(api, record):
    path = f"/sessions/{record.start(budget_usd=2).pk}"
    changed = api.patch(path, {"title": "Renamed", "on_interrupt": "resume"}).json()
    kept = [changed[name] for name in ("title", "on_interrupt", "approvals", "budget_usd")]
    assert kept == ["Renamed", "resume", "auto", 2]
    assert api.patch(path, {"budget_usd": None}).json()["budget_usd"] is None
    assert api.patch(path).json()["title"] == "Renamed"


def test_prompts_queue_and_notes_wait_for_the_next_step(api, record):
    path = f"/sessions/{record.start().pk}"
    turn = api.post(f"{path}/turns", {"prompt": "And then.", "model": OTHER_MODEL})
    assert (turn.status_code, turn.json()["position"]) == (201, None)
    assert turn.json()["model"] == OTHER_MODEL
    assert api.post(f"{path}/notes", {"text": "Use tabs."}).status_code == 201
    [note] = api.get(path).json()["waiting_notes"]
    assert (note["text"], note["created_by"]) == ("Use tabs.", "the-operator")


def test_resume_is_previewed_and_then_works_once_without_a_body(api, record):
    session = record.start()
    path = f"/sessions/{session.pk}/resume"
    assert [api.get(path).status_code, api.post(path).status_code] == [409, 409]
    record.drop(session, text("Half"))
    preview = api.get(path).json()
    assert preview["asked_again"].startswith("Step 1.")
    resumed = api.post(path)
    assert (resumed.status_code, resumed.json()["resumes"]) == (201, preview["turn_id"])
    assert api.post(path).status_code == 409


def test_a_note_goes_with_a_resume_or_not_at_all(api, record):
    session = record.start()
    path, note = f"/sessions/{session.pk}/resume", {"note": "Skip the docs."}
    assert api.post(path, note).status_code == 409
    record.drop(session, text("Half"))
    assert api.post(path, {"note": " "}).status_code == 422
    assert [api.post(path, note).status_code for _ in range(2)] == [201, 409]

    record.reply(session, text("Skipped."))

    [left] = session.notes.all()
    assert (left.text, left.created_by) == ("Skip the docs.", "the-operator")
    assert left.attempt.turn.trigger == "resume"


def test_cancel_answers_with_the_whole_tree_settled(api, record):
    session = record.start()
    record.reply(session, task("Survey"))
    assert api.post(f"/sessions/{session.pk}/cancel").json()["status"] == "cancelled"
    assert [child.state for child in record.children(session)] == ["cancelled"]
    assert record.turn(session).stopped_by == "the-operator"


def test_dismiss_takes_a_session_off_the_attention_list(api, record):
    session = record.start()
    record.drop(session, text("Half"))
    assert api.post(f"/sessions/{session.pk}/dismiss").json()["attention"] == []
    assert api.get("/sessions", attention="true").json()["items"] == []


def waiting_call(record, *commands):
    session = record.start(approvals="ask")
    record.reply(session, *(call("shell", command=command) for command in commands))
    return session, f"/tool-calls/{record.calls(session)[0].pk}"


def test_a_call_is_answered_once(api, record):
    _, path = waiting_call(record, "make")
    assert api.post(f"{path}/approve").json()["answered_by"] == "the-operator"
    assert [api.post(f"{path}/{verb}").status_code for verb in ("approve", "deny")] == [409, 409]


def test_always_approves_later_commands_with_that_prefix(api, record):
    session, path = waiting_call(record, "git log -1", "git status")
    assert refusal(api.post(f"{path}/approve", {"prefix": "git"}))[0] == 422
    assert refusal(api.post(f"{path}/approve", {"always": True, "prefix": "rm"}))[0] == 422
    assert api.post(f"{path}/approve", {"always": True, "prefix": "git"}).status_code == 200
    record.run_tool(session)
    assert [part.state for part in record.calls(session)] == ["completed", "running"]


def test_the_reason_for_a_denial_is_what_the_model_is_told(api, record):
    _, path = waiting_call(record, "make")
    denied = api.post(f"{path}/deny", {"reason": "Not on Fridays."}).json()
    assert (denied["state"], denied["reason"]) == ("not_run", "denied")
    assert "Not on Fridays." in denied["told"]
