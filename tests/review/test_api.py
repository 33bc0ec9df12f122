from pathlib import Path

from dashboard.access.roles import Role
from sessions_app.models import Session
from tests.api.caller import Caller, refusal
from tests.review.repositories import contents, git, write
from tests.support.record import text


def test_a_script_reviews_reverts_forks_and_keeps(source, agent, record, tmp_path):
    api, viewer = Caller.with_role(Role.OPERATOR), Caller.with_role(Role.VIEWER)
    session, plain = agent.start(source, isolation="branch"), agent.start(source)
    url, clone = f"/sessions/{session.pk}", Path(session.workspace)
    agent.change(session, {"a.txt": "one\ntwo\n"})
    step = agent.change(session, {"b.txt": None})
    revert = f"/tool-calls/{step.parts.get().pk}/revert"
    assert refusal(api.post(f"{url}/keep"))[0] == refusal(api.post(f"{url}/discard"))[0] == 409
    record.reply(session, text("Done."))

    for path in (f"{url}/keep", f"{url}/discard", f"{url}/fork", revert):
        assert refusal(viewer.post(path))[0] == 403
    assert api.post(revert).json()["id"] == str(step.parts.get().pk)
    write(clone, {"by-hand.bin": b"\0"})
    assert viewer.get(f"{url}/changes").json() == {
        "files": [
            {"path": "a.txt", "status": "modified", "added": 2, "removed": 1},
            {"path": "by-hand.bin", "status": "added", "added": None, "removed": None},
        ],
        "unknown": None,
    }
    (tmp_path / "patch").write_bytes(viewer.get(f"{url}/patch").content)
    git(tmp_path, "clone", "--quiet", str(source), "applied")
    git(tmp_path / "applied", "apply", "../patch")
    assert contents(tmp_path / "applied") == contents(clone)

    forked = api.post(f"{url}/fork", {"attempt_id": str(step.pk)})
    new = forked.json()
    assert (forked.status_code, new["forked_from"], new["status"]) == (
        201,
        str(session.pk),
        "queued",
    )
    assert forked["Location"] == f"/api/v1/sessions/{new['id']}"

    shown = viewer.get(f"{url}/keep").json()["shown"]
    kept = [api.post(f"{url}/keep", {"merge": True, "shown": shown}).json() for _ in range(2)]
    branch, commit = git(clone, "branch", "--show-current"), git(source, "rev-parse", "main")
    assert kept == [{"branch": branch, "commit": commit}] * 2
    record.stop(record.fresh(session).forks.get())
    assert api.post(f"/sessions/{new['id']}/discard").json()["review"] == "discarded"

    def listed(**filters):
        return [item["id"] for item in viewer.get("/sessions", **filters).json()["items"]]

    assert listed(review="kept") == listed(workspace=str(clone)) == [str(session.pk)]
    assert listed(workspace=f"{source}/") == [new["id"], str(plain.pk), str(session.pk)]
    assert listed(model=session.model, source="native") == listed()
    assert listed(model="test/other") == listed(source="codex") == []
    assert refusal(viewer.get("/sessions", review="lost"))[0] == 422
    assert "no branch of its own" in refusal(api.post(f"/sessions/{plain.pk}/keep"))[1]
    elsewhere = api.post(f"/sessions/{plain.pk}/fork", {"attempt_id": str(step.pk)})
    assert refusal(elsewhere) == (404, "This session has no such attempt.")


def test_a_persons_edit_makes_the_check_of_a_shared_folder_stale(source, agent, record):
    api, session = Caller.with_role(Role.VIEWER), agent.start(source)
    agent.change(session, {"a.txt": "mine"})
    record.reply(session, text("Done."))
    Session.objects.update(check_state="passed")

    def look():
        files = api.get(f"/sessions/{session.pk}/changes").json()["files"]
        return [file["path"] for file in files], record.fresh(session).check_state

    assert look() == (["a.txt"], "passed")
    write(source, {"b.txt": "the person's"})
    assert look() == (["a.txt"], "stale")
