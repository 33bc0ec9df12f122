"""What the doorbell sends to the real Redis."""

import pytest
import redis

from sessions_app import doorbell
from sessions_app.ids import new_id
from tests.support.waiting import PATIENCE_SECONDS


def test_text_that_nobody_reads_is_not_sent_until_somebody_does(monkeypatch):
    bell, sessions = doorbell.Doorbell(), [str(new_id()) for _ in range(50)]
    sent, run_all = [], doorbell._run_all
    monkeypatch.setattr(doorbell, "_run_all", lambda c, some: sent.extend(some) or run_all(c, some))

    def published(offset):
        sent.clear()
        bell.stream((session, "part", offset, "a") for session in sessions)
        bell.flush(PATIENCE_SECONDS)
        return sum(command == "PUBLISH" for command, *_ in sent)

    assert [published(0), published(1)] == [50, 0]
    with doorbell.connect() as client, client.pubsub() as reader:
        reader.subscribe(doorbell.channel_of(doorbell.session_group(sessions[7])))
        assert reader.get_message(timeout=PATIENCE_SECONDS)["type"] == "subscribe"
        assert published(2) == 1
        heard = doorbell.decode(reader.get_message(timeout=PATIENCE_SECONDS)["data"])
    assert heard["deltas"] == [["part", 2, "a"]]


def test_all_is_sent_where_redis_does_not_tell_who_reads():
    bell, sessions = doorbell.Doorbell(), [str(new_id()) for _ in range(50)]
    with doorbell.connect() as client, client.pubsub() as reader:
        client.execute_command("ACL", "SETUSER", "default", "-pubsub")
        try:
            with pytest.raises(redis.ResponseError):
                client.pubsub_numsub("any")
            bell.stream((session, "part", 0, "a") for session in sessions)
            bell.flush(PATIENCE_SECONDS)
            reader.subscribe(doorbell.channel_of(doorbell.session_group(sessions[7])))
            assert reader.get_message(timeout=PATIENCE_SECONDS)["type"] == "subscribe"
            bell.stream((session, "part", 1, "b") for session in sessions)
            heard = doorbell.decode(reader.get_message(timeout=PATIENCE_SECONDS)["data"])
        finally:
            client.execute_command("ACL", "SETUSER", "default", "+pubsub")
    assert heard["deltas"] == [["part", 1, "b"]]
