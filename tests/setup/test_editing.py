import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace

from sessions_app.config.schema import Provider, Watch
from sessions_app.refusals import Conflict, Invalid
from sessions_app.setup import editing

NEW = Provider(protocol="anthropic", models=['a "b"'])
CODEX = Watch(name="codex", kind="codex")
BY_HAND = """\
# Ours, by hand: café.
[providers.old]
protocol = "openai-chat"   # llama.cpp
models = ["one"]

[providers.old.prices.one]
input = 1
output = 2

# Keep this low.
[runner]
max_steps = 7
"""
LAYOUTS = [
    BY_HAND,
    'providers = {old = {protocol = "gemini"}}\nwatch = [{name = "c", kind = "claude-code"}]\n',
    'providers.old.protocol = "gemini"\nwatch = []',
    '[providers]\nold = {protocol = "gemini"}\n[[watch]]\nname = "c"\nkind = "claude-code"\n',
    '[providers.old]\nprotocol = "gemini"\n[runner]\n[providers.old.variants.deep]\n',
]


def change(settings, name, **values):
    old = settings.TURNWATCH.providers[name]
    editing.save_provider(name, replace(old, **values), editing.version_of(old))


def remove(settings, name):
    editing.remove_provider(name, editing.version_of(settings.TURNWATCH.providers[name]))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_edit_works_in_every_layout(file, settings, layout):
    file.write(layout)
    watches = settings.TURNWATCH.watch

    editing.save_provider("new.one", NEW)
    editing.add_watch(CODEX)
    change(settings, "old", models=["two"])
    assert settings.TURNWATCH.providers["old"].models == ["two"]
    assert settings.TURNWATCH.watch == [*watches, CODEX]

    remove(settings, "old")
    editing.remove_watch("codex")
    assert (settings.TURNWATCH.providers, settings.TURNWATCH.watch) == ({"new.one": NEW}, watches)


def test_comments_stay_where_they_were(file, settings):
    file.write(BY_HAND)
    change(settings, "old", models=["two"])
    assert file.text == BY_HAND.replace('["one"]', '["two"]')

    editing.save_provider("new", NEW)
    remove(settings, "old")
    assert file.text.startswith("# Ours, by hand: café.\n")
    assert "# Keep this low.\n[runner]\nmax_steps = 7\n" in file.text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_keeps_its_encoding_line_endings_mode_and_link(file, tmp_path, encoding):
    real = tmp_path / "dotfiles.toml"
    file.path.symlink_to(real)
    before = BY_HAND.replace("\n", "\r\n").encode(encoding)
    file.write(before)
    real.chmod(0o640)

    editing.add_watch(CODEX)

    added = '\r\n[[watch]]\r\nname = "codex"\r\nkind = "codex"\r\n'
    assert real.read_bytes() == (before.decode(encoding) + added).encode(encoding)
    assert (file.path.is_symlink(), real.stat().st_mode & 0o777) == (True, 0o640)


def test_admins_who_save_at_once_lose_nothing_and_one_wins_a_name(file, settings):
    names = ["a", "b", "c", "d", "same", "same"]
    with ThreadPoolExecutor(len(names)) as pool:
        saves = [pool.submit(editing.save_provider, name, NEW) for name in names]

    assert [type(save.exception()) for save in saves if save.exception()] == [Conflict]
    assert set(settings.TURNWATCH.providers) == set(names)
    assert file.path.stat().st_mode & 0o777 == 0o600


def test_a_form_opened_before_a_change_cannot_undo_it(file, settings):
    editing.save_provider("p", NEW)
    change(settings, "p", models=["theirs"])
    with pytest.raises(Conflict, match="Someone changed p"):
        editing.save_provider("p", replace(NEW, models=["mine"]), editing.version_of(NEW))
    assert "theirs" in file.text


def test_an_editors_save_during_an_edit_is_not_overwritten(file, monkeypatch):
    file.write(BY_HAND)
    monkeypatch.setattr(os, "fsync", lambda _: file.path.write_text("# Theirs.\n"))
    with pytest.raises(Conflict, match="someone else"):
        editing.add_watch(CODEX)
    assert file.text == "# Theirs.\n"


def test_a_broken_file_is_not_edited_and_no_edit_breaks_one(file):
    file.write("[runner\n")
    with pytest.raises(Conflict, match=r"Mend the settings file first.*line 1"):
        editing.add_watch(CODEX)
    file.write(BY_HAND)
    with pytest.raises(Invalid, match="built-in demo"):
        editing.save_provider("demo", NEW)
    assert file.text == BY_HAND
