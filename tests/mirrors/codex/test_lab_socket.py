"""The lab takes Codex's way with a WebSocket, without which it cannot be recorded on one."""

import json

from tests.lab.test_websocket import read_until, socket_to
from workers.lab import MODEL, Lab, reply


def test_only_its_socket_s_last_response_can_be_continued_and_a_warm_up_uses_no_answer():
    def ask(socket, ending, **fields):
        create = {"type": "response.create", "model": MODEL, "stream": True}
        socket.send(json.dumps(create | fields))
        return read_until(socket, ending)

    def continued(socket, earlier, ending="response.completed"):
        return ask(socket, ending, input="more", previous_response_id=earlier["response"]["id"])

    with Lab() as lab, socket_to(lab) as socket, socket_to(lab) as other:
        lab.script("go", reply("One"), reply("Two"))
        warm_up = ask(socket, "response.completed", input="go", generate=False)
        second = continued(socket, continued(socket, warm_up))
        assert warm_up["response"]["output"] == []
        assert lab.requests[-1].user_texts == ["go", "more", "more"]
        assert lab.requests[-1].texts("assistant") == ["One"]
        for refused in (continued(other, second, "error"), continued(socket, warm_up, "error")):
            assert refused["error"]["code"] == "previous_response_not_found"
