import re
from uuid import UUID, uuid4

import pytest
from django.test import Client

from dashboard.access import tokens, users
from dashboard.access.models import ApiToken
from dashboard.access.roles import Role
from dashboard.api.urls import api
from tests.api.caller import Caller, refusal
from tests.support.record import MODEL


def every_route():
    for path, operations in api.get_openapi_schema(path_prefix="/")["paths"].items():
        for method in operations:
            yield method.upper(), re.sub(r"\{\w+\}", str(uuid4()), path)


def browser_of(role):
    client = Client(enforce_csrf_checks=True)
    client.force_login(users.add(f"{role}-in-a-browser", role, "test"))
    return client


@pytest.mark.parametrize("role", Role)
def test_each_route_refuses_exactly_the_roles_below_it(db, role):
    caller, routes = Caller.with_role(role), list(every_route())
    refused = [route for route in routes if caller.send(*route).status_code == 403]
    changes = [route for route in routes if route[0] != "GET"]
    export = [route for route in routes if route[1].endswith("/export")]
    expected = {Role.VIEWER: changes + export, Role.OPERATOR: export, Role.ADMIN: []}
    assert (sorted(refused), len(changes)) == (sorted(expected[role]), 21)


@pytest.mark.parametrize(
    "authorization", ["", "Bearer", "Bearer tw_wrong", "Basic a2lt", "Bearer \xff"]
)
def test_nothing_answers_without_a_good_token(db, client, authorization):
    routes = [(method, f"/api/v1{path}") for method, path in every_route()]
    for route in [*routes, ("GET", "/metrics"), ("GET", "/api/v1/openapi.json"), ("GET", "/api/x")]:
        response = client.generic(*route, headers={"Authorization": authorization})
        assert (refusal(response)[0], response["WWW-Authenticate"]) == (401, "Bearer"), route


def test_a_token_follows_its_users_role_and_ends_with_revocation_or_disabling(record):
    caller = Caller.with_role(Role.VIEWER)

    def status():
        return caller.post("/sessions", {"model": MODEL}).status_code

    seen = [status()]
    for change in (
        lambda: users.set_role(caller.user, Role.OPERATOR, "test"),
        lambda: users.set_active(caller.user, False, "test"),
        lambda: users.set_active(caller.user, True, "test"),
        lambda: tokens.revoke(ApiToken.objects.get(), "test"),
    ):
        change()
        seen.append(status())
    assert seen == [403, 201, 401, 201, 401]


def test_a_browsers_login_changes_things_only_with_its_csrf_token(record):
    client = browser_of(Role.OPERATOR)
    client.get("/account/")
    proof = {"X-CSRFToken": client.cookies["turnwatch_csrf"].value}
    answers = [
        client.post("/api/v1/sessions", {"model": MODEL}, "application/json", headers=headers)
        for headers in ({}, proof)
    ]
    assert [answer.status_code for answer in answers] == [403, 201]


@pytest.mark.parametrize(
    "path", ["", "sessions_app/session/", f"sessions_app/attempt/{UUID(int=1)}/capture/"]
)
def test_only_admins_inspect_and_a_token_opens_no_page(db, path):
    url = f"/admin/{path}"
    assert [browser_of(role).get(url).status_code == 403 for role in Role] == [True, True, False]
    trail = Caller.with_role(Role.ADMIN).client.get(url, follow=True).redirect_chain
    assert trail[-1][0] == f"/login/?next={url}"


def test_people_create_and_revoke_their_own_tokens_only(db, client):
    other = Caller.with_role(Role.ADMIN)
    client.force_login(users.add("kim", Role.VIEWER, "test"))
    secret = re.search(
        r"tw_\w{48}", client.post("/account/tokens/", {"name": "<b>CI"}, follow=True).text
    )[0]
    page = client.get("/account/").text
    assert ("&lt;b&gt;CI" in page, secret in page) == (True, False)
    assert secret not in str(list(ApiToken.objects.values()))
    assert tokens.from_header(f"bearer {secret}").user.username == "kim"
    for token in ApiToken.objects.all():
        client.post(f"/account/tokens/{token.pk}/revoke/")
    assert [token.user for token in tokens.usable()] == [other.user]
