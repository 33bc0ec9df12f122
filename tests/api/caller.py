import json

from django.test import Client

from dashboard.access import tokens, users


class Caller:
    """Calls the API with a token, through Django's test client."""

    def __init__(self, user):
        self.user = user
        self.token = tokens.create(user, "test")
        self.client = Client(
            enforce_csrf_checks=True, headers={"Authorization": f"Bearer {self.token}"}
        )

    @classmethod
    def with_role(cls, role):
        return cls(users.add(f"the-{role}", role, "test"))

    def get(self, path, **query):
        return self.client.get(f"/api/v1{path}", query)

    def post(self, path, body=None, **headers):
        return self.send("POST", path, body, **headers)

    def patch(self, path, body=None):
        return self.send("PATCH", path, body)

    def send(self, method, path, body=None, **headers):
        data = body if isinstance(body, bytes) else b"" if body is None else json.dumps(body)
        return self.client.generic(
            method, f"/api/v1{path}", data, "application/json", headers=headers
        )


def refusal(response):
    assert response["Content-Type"] == "application/json"
    return response.status_code, response.json()["detail"]
