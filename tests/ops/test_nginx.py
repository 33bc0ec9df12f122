"""The documented nginx configuration, with only its addresses and certificate changed."""

import subprocess
from contextlib import closing

import pytest
import requests
from playwright.sync_api import expect

from tests.support.client import Api
from tests.support.insider import Insider
from tests.support.processes import Port, accepts
from tests.support.shared import program
from tests.support.stack import REPOSITORY
from workers.lab import gate, reply

TEMPORARY = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")


def write_config(folder, port, upstream):
    make = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=test"
    files = "-addext subjectAltName=IP:127.0.0.1 -keyout privkey.pem -out fullchain.pem"
    subprocess.run(
        [program("openssl"), *make.split(), *files.split()],
        cwd=folder,
        check=True,
        capture_output=True,
    )
    site = (REPOSITORY / "docs/examples/nginx.conf").read_text()
    site = site.replace("127.0.0.1:8000", upstream.removeprefix("http://"))
    site = site.replace("listen 443", f"listen 127.0.0.1:{port}")
    site = site.replace("/etc/ssl/turnwatch", str(folder))
    paths = "".join(f"{name}_temp_path {folder}/{name};" for name in TEMPORARY)
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder}/nginx.pid; events {{}}\n"
        f"http {{ access_log off; {paths}\n{site}}}"
    )


@pytest.fixture
def proxied(new_stack, tmp_path):
    port = Port()
    url = f"https://127.0.0.1:{port.number}"
    stack = new_stack(env={"TURNWATCH_PUBLIC_URL": url, "TURNWATCH_BEHIND_PROXY": "1"})
    write_config(tmp_path, port.number, stack.url)
    command = [program("nginx"), "-e", "stderr", "-c", str(tmp_path / "nginx.conf")]
    stack.spawn("nginx", command, lambda _: accepts(port.number)).wait_until_ready()
    yield stack.up(), url, str(tmp_path / "fullchain.pem")
    port.release()


@pytest.mark.slow
def test_pages_sockets_and_event_streams_work_through_tls(proxied, tabs):
    stack, url, certificate = proxied
    api = Api(url, stack.people["admin"]["token"], verify=certificate)
    link = stack.supervisor.log.split("Sign in: ")[1].strip()
    page = tabs.open(stack, link, role=None, url=url, ignore_https_errors=True)
    assert {cookie["secure"] for cookie in page.context.cookies()} == {True}

    stack.lab.script("proxy", reply(gate("open"), "Streamed ", gate("never")))
    session = api.start("proxy")
    page.goto(f"/sessions/{session['id']}/")
    with api.events(session) as events:
        stack.lab.release("open")
        assert next(data["text"] for name, data in events if name == "delta") == "Streamed "
    expect(page.locator("[data-kind=attempt]")).to_contain_text("Streamed")

    page.get_by_role("button", name="Stop").first.click()  # A POST, so CSRF must pass too.
    expect(page.locator("[data-kind=turn]")).to_have_attribute("data-state", "cancelled")

    claimed = {"X-Forwarded-For": "203.0.113.7"}
    with requests.Session() as person:
        form = person.get(url, verify=certificate)
        wrong = {"username": "admin", "password": "wrong"}
        token = {"X-CSRFToken": person.cookies["turnwatch_csrf"], "Origin": url}
        person.post(form.url, wrong, headers=claimed | token, verify=certificate)
    attempts = "__import__('axes.models').models.AccessAttempt.objects.values_list('ip_address')"
    with closing(Insider(stack.env, "dashboard.settings")) as insider:
        assert insider.evaluate(attempts, {}) == [["127.0.0.1"]]
