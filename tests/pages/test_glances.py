"""A live page reads less than a fresh load does, and must show the same."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from dashboard.access.roles import Role
from dashboard.live.session_room import SessionRoom
from sessions_app import actions
from tests.support.record import RATE_LIMITED, call, task, text


class Page:
    def __init__(self, session):
        self.session, self.room = session, self._new_room(session)

    def look(self):
        """Returns how many queries the room made."""
        fresh = self._new_room(self.session)
        fresh._since = self.room._since
        with CaptureQueriesContext(connection) as queries:
            rendering = self.room._render(set())
        assert rendering == fresh._render(set())
        self.room._since = rendering.settled_before
        return len(queries)

    @staticmethod
    def _new_room(session):
        return SessionRoom(session.pk, session.root_id, Role.ADMIN)


def test_a_plain_step_costs_a_live_page_five_queries(record):
    session = record.start(approvals="ask")
    record.reply(session, call("read", path="a"))
    page = Page(session)
    page.look()

    costs = []
    for act in (
        lambda: record.run_tool(session),
        lambda: record.drop(session, failure=RATE_LIMITED),
        lambda: record.reply(session, text("Next."), call("shell", command="make")),
        lambda: actions.approve(record.calls(session)[-1].pk, "admin"),
        lambda: record.advance(session),
        lambda: record.run_tool(session),
        lambda: record.stream(session, text("Now")),
        lambda: record.lapse(session),
    ):
        act()
        costs.append(page.look())

    assert costs == [5] * 8


def test_a_queue_costs_nothing_more_and_notes_one_query(record):
    session = record.start()
    record.reply(session, call("read", path="a"))
    actions.submit_prompt(session.pk, "And then?", "admin")
    page = Page(session)
    page.look()

    record.run_tool(session)
    assert page.look() == 5
    actions.add_note(session.pk, "Mind the gap.", "admin")
    assert page.look() == 6
    record.reply(session, call("read", path="b"))
    assert page.look() == 6
    actions.stop(session.pk, "admin")
    page.look()


def test_only_the_card_of_a_subagent_that_changed_is_drawn_again(record):
    session = record.start()
    record.reply(session, task("One"), task("Two"))
    page = Page(session)
    page.look()
    before = dict(page.room._child_cards)

    record.reply(record.children(session)[0], call("read", path="a"))
    page.look()

    are_kept = [drawn is before[pk] for pk, drawn in page.room._child_cards.items()]
    assert sorted(are_kept) == [False, True]


@pytest.mark.parametrize(
    "surprise",
    [
        lambda record, session: record.run_tool(session, "No.", ok=False),
        lambda record, session: actions.add_note(session.pk, "Mind the gap.", "admin"),
        lambda record, session: actions.submit_prompt(session.pk, "And then?", "admin"),
        lambda record, session: (
            record.run_tool(session),
            record.reply(session, task("Look")),
        ),
        lambda record, session: (record.lose_worker(session), actions.resume(session.pk, "admin")),
    ],
    ids=["failure", "note", "queue", "subagent", "resume"],
)
def test_whatever_else_happens_it_shows_what_a_fresh_load_shows(record, surprise):
    session = record.start()
    record.reply(session, call("shell", command="make"))
    page = Page(session)
    page.look()

    surprise(record, session)
    page.look()
    for child in record.children(session):
        record.reply(child, text("Seen."))
        page.look()
    if session.parts.filter(state="running").exists():
        record.run_tool(session)
    for name in "ab":
        record.reply(session, call("read", path=name))
        page.look()
        record.run_tool(session)
    record.reply(session, text("Done."))
    page.look()
