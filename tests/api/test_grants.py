from tests.support.record import call


def test_a_standing_approval_is_listed_and_can_be_withdrawn(api, record):
    session = record.start(approvals="ask")
    record.reply(session, call("shell", command="git status"), call("shell", command="git status"))
    api.post(f"/tool-calls/{record.calls(session)[0].pk}/approve", {"always": True})
    path = f"/sessions/{session.pk}/grants"
    assert api.get(path).json() == [{"kind": "command", "prefix": "git status"}]

    assert api.send("DELETE", path).status_code == 200
    record.run_tool(session)
    assert (api.get(path).json(), record.calls(session)[1].state) == ([], "awaiting_approval")
