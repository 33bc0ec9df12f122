import asyncio
from pathlib import Path

import pytest
from django.urls import reverse
from msgspec.structs import replace

from dashboard.access.roles import Role
from dashboard.setup.live import SettingsConsumer
from dashboard.setup.urls import urlpatterns
from sessions_app.setup import editing, finding, keys
from tests.pages.visitor import Visitor

KEY = "sk-test-0123456789abcdef"
ADDRESS = "http://127.0.0.1:1/v1"
NEW = "/settings/new-provider/"


def add(admin, status=302, **given):
    typed = {"protocol": "openai-chat", "base_url": ADDRESS, "key": f" {KEY}\n"}
    return admin.submit(NEW, status, **typed | given)


@pytest.mark.parametrize("role", ["viewer", "operator"])
def test_only_admins_reach_any_of_it(db, file, role):
    client = Visitor(role).client
    paths = [reverse(url.name, args=["p"] * len(url.pattern.converters)) for url in urlpatterns]
    statuses = {send(path).status_code for path in paths for send in (client.get, client.post)}
    assert statuses == {403}
    assert asyncio.run(SettingsConsumer().rooms(Role(role))) is None


def test_a_key_is_in_no_page_and_no_file_and_opens_only_where_it_was_meant(admin, file, settings):
    refused = admin.client.post(NEW, {"protocol": "gemini", "key": KEY, "name": "a b"})
    add(admin)
    provider = settings.TURNWATCH.providers["local"]
    pages = [admin.client.get(path).text for path in ("/settings/", "/settings/providers/local/")]

    assert (refused.status_code, keys.unseal(provider)) == (422, KEY)
    assert KEY not in "".join([refused.text, file.text, *pages])
    assert provider.api_key_sealed not in "".join(pages)
    with pytest.raises(keys.Unusable, match="another address"):
        keys.unseal(replace(provider, base_url="http://127.0.0.1:2/v1"))
    settings.SECRET_KEY = "another" * 8
    with pytest.raises(keys.Unusable, match="TURNWATCH_SECRET_KEY"):
        keys.unseal(provider)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"base_url": "localhost:8080"}, "Must be an address"),
        ({"base_url": f"{ADDRESS}/chat/completions"}, "Leave off"),
        ({"base_url": "", "key": ""}, "Enter the vendor's key"),
        ({"key": "sk-\u200bpasted"}, "Copy it again"),
        ({"key": "k" * 8193}, "at most 8192"),
        ({"name": "demo"}, "built-in demo"),
    ],
)
def test_a_wrong_value_is_named_and_nothing_is_written(admin, file, given, words):
    assert words in add(admin, 422, **given).text
    assert not file.path.exists()


def test_a_new_address_needs_the_key_again_and_a_hidden_query_stays(admin, file, settings):
    file.write(
        f'[providers.p]\nprotocol = "openai-chat"\napi_key_env = "P"\nbase_url = "{ADDRESS}?k=hush"'
    )
    path, version = "/settings/providers/p/", editing.version_of(settings.TURNWATCH.providers["p"])
    assert "hush" not in admin.client.get(path).text + admin.client.get("/settings/").text

    moved = admin.submit(path, 422, version=version, base_url="http://127.0.0.1:2/v1")
    admin.submit(path, 302, version=version, base_url=ADDRESS, key=KEY)
    stale = admin.submit(path, 409, version=version, others="m")

    provider = settings.TURNWATCH.providers["p"]
    assert "never sent on to a new address" in moved.text
    assert (provider.base_url, keys.unseal(provider)) == (f"{ADDRESS}?k=hush", KEY)
    assert "Someone changed p" in stale.text


def test_a_variables_provider_gets_a_table_for_its_models(admin, file, monkeypatch, settings):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    file.write("")
    version = editing.version_of(settings.TURNWATCH.providers["anthropic"])
    admin.submit("/settings/providers/anthropic/", 302, version=version, model="<b>", others="c, c")

    assert file.text.splitlines()[2:] == [
        'api_key_env = "ANTHROPIC_API_KEY"',
        'models = ["<b>", "c"]',
    ]
    assert "<b>c" in admin.get("/settings/").one(id="providers").text


def test_every_page_names_the_line_and_only_settings_the_cause(admin, file):
    file.write('mcp.t.command = ["my-server", "--token=hush"]\nprofiles.n.check = "make lint"')
    file.write("[runner]\nmax_step = 3\n")
    page, overview = admin.get("/settings/"), Visitor("viewer").get("/")

    assert "line 2" in page.one(id="file").text
    assert 'Did you mean "max_steps"' in page.one(id="file").text
    assert [word in page.text for word in ("my-server", "make lint", "hush")] == [True, True, False]
    assert ("line 2" in overview.text, "max_step" in overview.text) == (True, False)


def test_with_no_worker_nothing_is_said_to_work(admin):
    assert "Not tried WorkerNo worker is running" in admin.press("/settings/doctor/").text


def test_found_sessions_are_offered_until_they_are_watched(admin, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("a.jsonl", "b.jsonl", "a/subagents/agent-1.jsonl", "notes.txt"):
        path = Path.home() / ".claude/projects/-app" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    assert [(tool.title, tool.sessions) for tool in finding.unwatched()] == [("Claude Code", 2)]

    for _ in range(2):
        admin.press("/settings/watch/", kind="claude-code")
    assert finding.unwatched() == []
    admin.press("/settings/unwatch/", name="claude-code")
    assert "Watch Claude Code" in admin.get("/").buttons
