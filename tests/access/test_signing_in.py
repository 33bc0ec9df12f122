from datetime import timedelta

import pytest
from axes.models import AccessAttempt
from django.test import Client
from django.utils import timezone

from dashboard.access import links, users
from dashboard.access.models import AccessEvent, SignInLink
from dashboard.access.roles import Role

PASSWORD = "correct horse battery"


@pytest.fixture
def kim(db):
    user = users.add("kim", Role.VIEWER, "test")
    user.set_password(PASSWORD)
    user.save()
    return user


def is_signed_in(client):
    return client.get("/api/v1/sessions").status_code == 200


def opens(path):
    client = Client()
    client.get(path)
    return is_signed_in(client)


def log_in(client, password, address="127.0.0.1", **more):
    data = {"username": "kim", "password": password, **more}
    return client.post("/login/", data, REMOTE_ADDR=address)


def set_password(client, **more):
    data = {"new_password1": "a new long secret", "new_password2": "a new long secret", **more}
    return client.post("/account/password/", data).status_code == 302


def test_a_link_works_once_and_only_its_digest_is_stored(kim, client):
    path = links.sign_in_path("kim")
    assert path.split("/")[2] not in str(SignInLink.objects.values().get())
    assert client.head(path).status_code == 405
    assert client.get(path).url == "/"
    assert (is_signed_in(client), opens(path)) == (True, False)
    assert client.get(path).url == "/", "whoever used it may open it again"
    assert "no longer works" in Client().get(path).text
    assert AccessEvent.objects.get(type="link.used").actor == "kim"


def test_using_one_link_leaves_the_others_good(kim):
    assert [opens(path) for path in [links.sign_in_path("kim") for _ in range(2)]] == [True, True]


def test_expired_made_up_and_disabled_links_do_not_work(kim):
    old = links.sign_in_path("kim")
    SignInLink.objects.update(created_at=timezone.now() - links.LIFETIME - timedelta(seconds=1))
    assert [opens(old), opens("/sign-in/guess/"), opens("/sign-in/%00%ED%A0/")] == [False] * 3
    fresh = links.sign_in_path("kim")
    users.set_active(kim, False, "test")
    assert not opens(fresh)


def test_a_password_signs_in_and_never_leads_to_another_site(kim, client):
    assert log_in(client, PASSWORD, next="http://127.0.0.1:1/").url == "/"
    assert is_signed_in(client)
    client.post("/logout/")
    assert not is_signed_in(client)


def test_guessing_is_throttled_for_that_name_and_address_and_for_a_while(kim, client):
    assert [log_in(client, "wrong").status_code for _ in range(5)] == [200] * 4 + [429]
    locked = log_in(client, PASSWORD)
    assert (locked.status_code, locked["Retry-After"], is_signed_in(client)) == (429, "900", False)
    assert log_in(Client(), PASSWORD, address="127.0.0.2").status_code == 302
    AccessAttempt.objects.update(attempt_time=timezone.now() - timedelta(minutes=16))
    assert log_in(client, PASSWORD).status_code == 302


def test_a_link_works_during_a_lockout(kim, client):
    for _ in range(5):
        log_in(client, "wrong")
    assert opens(links.sign_in_path("kim"))


@pytest.mark.parametrize("field", ["username", "password", "next"])
def test_nul_in_the_login_form_is_only_a_failed_login(kim, client, field):
    data = {"username": "kim", "password": "wrong", field: "a\0b"}
    assert client.post("/login/", data).status_code == 200


def test_changing_a_password_needs_the_old_one_and_signs_other_browsers_out(kim, client):
    other = Client()
    log_in(client, PASSWORD), log_in(other, PASSWORD)
    assert not set_password(client)
    assert set_password(client, old_password=PASSWORD)
    assert (is_signed_in(client), is_signed_in(other)) == (True, False)


def test_a_link_lets_a_forgotten_password_be_replaced_but_not_by_a_weak_one(kim, client):
    client.get(links.sign_in_path("kim"))
    assert not set_password(client, new_password1="password", new_password2="password")
    assert set_password(client)
    assert log_in(Client(), "a new long secret").status_code == 302
