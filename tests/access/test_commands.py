import io

import pytest
from django.core.management import CommandError, call_command

from dashboard.access import tokens, users
from dashboard.access.models import AccessEvent

pytestmark = pytest.mark.django_db


def run(*arguments):
    printed = io.StringIO()
    call_command(*arguments, stdout=printed)
    return printed.getvalue().splitlines()


def test_login_link_prints_only_a_link_for_the_first_admin(client, settings):
    [link] = run("login_link")
    client.get(link.removeprefix(settings.PUBLIC_URL))
    assert client.get("/admin/").status_code == 200


def test_tokens_are_printed_once_listed_and_revoked_whole_or_by_their_start():
    [first], [second] = run("token"), run("token", "--name", "CI")
    assert [line.split("\t") for line in run("token", "--list")] == [
        [first[:9], "admin", "never used", ""],
        [second[:9], "admin", "never used", "CI"],
    ]
    run("token", "--revoke", first)
    assert [bool(tokens.from_header(f"Bearer {one}")) for one in (first, second)] == [False, True]
    run("token", "--revoke", second[:9])
    assert run("token", "--list") == []


def test_people_are_added_changed_and_disabled_and_each_step_is_recorded():
    run("user", "add", "kim", "--role", "admin")
    run("user", "change", "kim", "--role", "operator")
    assert run("user", "list") == ["admin\tadmin", "kim\toperator"]
    run("user", "disable", "kim")
    assert run("user", "list")[1] == "kim\tdisabled"
    steps = AccessEvent.objects.filter(username="kim", actor__startswith="command line")
    assert steps.count() == 3


def test_a_start_does_not_bring_back_an_admin_who_was_disabled():
    run("user", "disable", "admin")
    assert users.ensure_admin() is None


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["login_link", "nobody"], "no user named 'nobody'"),
        (["token", "a\udcff"], "no user named"),
        (["token", "--revoke", "tw_"], "no such token"),
        (["token", "--name", "x" * 101], "at most 100"),
        (["user", "add", "admin", "--role", "viewer"], "already a user"),
        (["user", "add", "two words", "--role", "viewer"], "A name is"),
        (["user", "add", "", "--role", "viewer"], "A name is"),
        (["user", "add", "kim", "--role", "root"], "invalid choice"),
    ],
)
def test_a_mistake_is_named(arguments, cause):
    with pytest.raises(CommandError, match=cause):
        run(*arguments)
