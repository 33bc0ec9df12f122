import re

from django.test import Client

from dashboard.access import tokens, users
from dashboard.access.models import AccessEvent, ApiToken
from dashboard.access.roles import Role, role_of


def test_an_admin_adds_a_person_and_gets_their_link(admin_client):
    data = {"username": "kim", "role": "operator"}
    page = admin_client.post("/admin/auth/user/add/", data, follow=True).text
    newcomer = Client()
    newcomer.get(re.search(r"/sign-in/[\w-]+/", page)[0])
    assert newcomer.get("/api/v1/sessions").status_code == 200
    assert role_of(users.find("kim")) == Role.OPERATOR


def test_changes_to_people_and_tokens_are_recorded_under_the_admins_name(admin_client):
    user = users.add("kim", Role.OPERATOR, "")
    secret = tokens.create(user, "")
    revoke = {"action": "revoke", "_selected_action": ApiToken.objects.get().pk}
    admin_client.post("/admin/dashboard/apitoken/", revoke)
    assert tokens.from_header(f"Bearer {secret}") is None
    admin_client.post(f"/admin/auth/user/{user.pk}/change/", {"role": "viewer"})
    done = AccessEvent.objects.filter(actor="admin").order_by("pk").values_list("type", flat=True)
    assert list(done) == ["token.revoked", "user.role_changed", "user.disabled"]
    assert "user.disabled" in admin_client.get("/admin/dashboard/accessevent/").text


def test_the_only_admin_cannot_step_down(admin_client, admin_user):
    data = {"role": "viewer", "is_active": "on"}
    page = admin_client.post(f"/admin/auth/user/{admin_user.pk}/change/", data).text
    assert "only active admin" in page
    assert role_of(users.find("admin")) == Role.ADMIN
