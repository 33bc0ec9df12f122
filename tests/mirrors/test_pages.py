"""The upload page, and the original in the admin."""

import json

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from dashboard.access import users
from dashboard.access.roles import Role
from sessions_app.models import Session, WatchedServer
from tests.mirrors.made import V1, export, load

pytestmark = pytest.mark.usefixtures("audited")

FAMILY = [("ses_1", None), ("ses_2", "ses_1"), ("ses_3", None)]


@pytest.fixture
def signed_in(client):
    def sign_in(role):
        client.force_login(
            users.add(str(role), role, "tests"), "django.contrib.auth.backends.ModelBackend"
        )
        return client

    return sign_in


def upload(name, id="ses_1", title="A title"):
    return SimpleUploadedFile(name, json.dumps(export(V1.user(), id=id, title=title)).encode())


def test_one_file_leads_to_its_session(signed_in):
    response = signed_in(Role.OPERATOR).post("/import/", {"files": [upload("a.json")]})
    session = Session.objects.get()
    assert (response.url, session.created_by) == (session.get_absolute_url(), "operator")


def test_several_files_are_listed_beside_those_that_were_refused(signed_in):
    files = [upload("a.json", title="<b>Bold"), SimpleUploadedFile("<i>cut.json", b'{"info": ')]
    folder = [upload("b.json", "ses_2"), SimpleUploadedFile("photo.png", b"\x89PNG")]
    page = signed_in(Role.OPERATOR).post("/import/", {"files": files, "folder": folder}).text
    assert "Read 2 sessions" in page
    assert "&lt;b&gt;Bold" in page
    assert "&lt;i&gt;cut.json: Line 1, column 9: the file is cut short." in page
    assert "photo.png" not in page


def test_no_file_is_an_error(signed_in):
    response = signed_in(Role.OPERATOR).post("/import/")
    assert (response.status_code, "Choose a file" in response.text) == (422, True)


def test_a_viewer_cannot_import(signed_in):
    assert signed_in(Role.VIEWER).post("/import/", {"files": [upload("a.json")]}).status_code == 403
    assert not Session.objects.exists()


def test_only_an_admin_gets_the_original_and_gets_it_byte_for_byte(signed_in):
    content = json.dumps(export(V1.user("<script>"))).encode("utf-16")
    base = f"/admin/sessions_app/original/{load(content).pk}"
    assert signed_in(Role.OPERATOR).get(f"{base}/download/").status_code in (302, 403)
    client = signed_in(Role.ADMIN)
    assert client.get(f"{base}/download/").content == content
    assert "&quot;&lt;script&gt;&quot;" in client.get(f"{base}/change/").text
    assert "session.json" in client.get("/admin/sessions_app/original/").text


def test_the_admin_shows_why_a_server_is_out_of_contact(signed_in):
    WatchedServer.objects.create(name="laptop", state="unreachable", cause="TimeoutError")
    client = signed_in(Role.ADMIN)
    for path in ("", "?q=laptop", "laptop/change/"):
        assert "TimeoutError" in client.get(f"/admin/sessions_app/watchedserver/{path}").text


def test_the_zip_that_the_admin_exports_is_imported(signed_in):
    ids = [load(export(V1.user(), id=id, parent=parent)).pk for id, parent in FAMILY]
    client = signed_in(Role.ADMIN)
    chosen = {"action": "export", "_selected_action": ids}
    packed = client.post("/admin/sessions_app/session/", chosen).getvalue()
    Session.objects.all().delete()
    page = client.post("/import/", {"files": [SimpleUploadedFile("sessions.zip", packed)]}).text
    assert "Read 3 sessions" in page
    assert "already here" not in page
    assert Session.objects.get(pk=ids[1]).parent_id == ids[0]


def test_more_than_a_hundred_files_are_taken(signed_in):
    folder = [upload("a.json"), *(SimpleUploadedFile(f"{n}.png", b"-") for n in range(100))]
    response = signed_in(Role.OPERATOR).post("/import/", {"folder": folder})
    assert response.url == Session.objects.get().get_absolute_url()
