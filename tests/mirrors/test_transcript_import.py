"""Importing Claude Code's and Codex's files, homes and zips."""

import gzip
import io
import json
import os
import re
import sys
import zipfile
from functools import cache
from pathlib import Path

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import CommandError, call_command
from msgspec.structs import replace

from dashboard.access.roles import Role
from sessions_app import importing, search
from sessions_app.importing import history
from sessions_app.mirrors import rows
from sessions_app.models import Event, Session
from sessions_app.refusals import Invalid
from tests.bench.history import LAST_WORD, write_history
from tests.mirrors.claude_code.transcripts import Transcript
from tests.mirrors.codex.runs import lines_of, rollouts_of
from tests.mirrors.made import findings_of, import_bytes, outline, turns_of
from tests.mirrors.test_pages import signed_in as signed_in

pytestmark = pytest.mark.django_db

PRIVATE = [
    *(".claude/.credentials.json", ".claude/settings.json", ".claude/history.jsonl"),
    *(".claude/sessions/1.json", ".claude/sessions/1.key", ".claude/projects/-app/index.json"),
    *(".codex/auth.json", ".codex/history.jsonl", ".claude.json"),
]


@pytest.fixture
def home(tmp_path):
    """A person's, with one session of each tool's, and a subagent of Claude Code's."""
    (home := tmp_path / "me").mkdir()
    parent = Transcript(home / ".claude").prompt("Café.").say()
    child = Transcript(home / ".claude", parent=parent, agent="a1").prompt().say()
    child.path.with_suffix(".meta.json").write_text('{"description": "From the sidecar"}')
    [rollout] = rollouts_of("clean")
    files = dict.fromkeys(PRIVATE, b"secret")
    for name, content in (
        files | {f".codex/sessions/2026/{rollout.name}": rollout.read_bytes()}
    ).items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_bytes(content)
    return home


@cache
def _listeners():
    """A hook cannot be removed, so there is one for all tests."""
    listeners = []
    sys.addaudithook(lambda name, args: name == "open" and [a.add(str(args[0])) for a in listeners])
    return listeners


@pytest.fixture
def opened():
    _listeners().append(paths := set())
    yield paths
    _listeners().clear()


def run(*paths):
    printed, told = io.StringIO(), io.StringIO()
    call_command("import", *paths, stdout=printed, stderr=told)
    return printed.getvalue().split(), told.getvalue().splitlines()


def titles():
    return sorted(Session.objects.values_list("title", flat=True))


def files_in(home):
    return {str(p.relative_to(home.parent)): p for p in sorted(home.rglob("*")) if p.is_file()}


ALL_THREE = ["Add a line to the log.", "Café.", "From the sidecar"]


@pytest.mark.parametrize("given", [[""], [".claude", ".codex"], [".claude/projects", ".codex"]])
def test_of_a_home_only_transcripts_are_opened(home, opened, given, audited):
    ids, told = run(*(home / each for each in given))
    assert (titles(), len(ids), told[-1]) == (ALL_THREE, 3, "Read 3 of 3 files.")
    assert sum(path.startswith(str(home)) for path in opened) == 4
    assert opened.isdisjoint(str(home / name) for name in PRIVATE)


def test_credentials_are_not_opened_even_by_name(home, opened):
    with pytest.raises(CommandError, match=r"auth\.json: It was not opened"):
        run(home / ".codex/auth.json", home / ".claude/.credentials.json")
    assert not any(path.startswith(str(home)) for path in opened)


def test_credentials_are_not_opened_through_a_link(home, opened):
    (link := home / ".claude/projects/-app/link.jsonl").symlink_to("../../.credentials.json")
    with pytest.raises(CommandError, match=r"link\.jsonl: It was not opened"):
        run(home)
    assert (str(link) in opened, titles()) == (False, ALL_THREE)


def test_an_empty_transcript_in_a_home_is_no_fault(home):
    (empty := home / ".claude/projects/-app/empty.jsonl").touch()
    assert len(run(home)[0]) == 3
    with pytest.raises(CommandError, match="holds no prompt"):
        run(empty)


@pytest.mark.parametrize("separator", ["/", "\\"])
def test_a_zip_of_a_home_is_read_like_the_home(home, separator):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as members:
        for name, path in files_in(home).items():
            members.writestr(name.replace("/", separator), path.read_bytes())
    import_bytes(packed.getvalue(), "me.zip")
    assert titles() == ALL_THREE


def test_the_page_asks_for_a_home_s_transcripts_alone(home, signed_in):
    client, files = signed_in(Role.OPERATOR), files_in(home)
    paths = client.post("/import/choose/", list(files), "application/json").json()["paths"]
    assert {name.removeprefix("me/") for name in files.keys() - paths} == set(PRIVATE)
    folder = [SimpleUploadedFile(Path(name).name, files[name].read_bytes()) for name in paths]
    places = json.dumps([[name, 0] for name in paths])
    assert "Read 3 sessions." in client.post("/import/", {"folder": folder, "places": places}).text
    assert titles() == ALL_THREE


def test_importing_again_changes_only_what_has_grown(home):
    first, _ = run(home)
    events = Event.objects.count()
    assert (sorted(run(home)[0]), Event.objects.count()) == (sorted(first), events)
    [rollout] = home.rglob("rollout-*")
    rollout.write_bytes(rollout.read_bytes() + b"".join(lines_of("resumed")[23:]))
    assert sorted(run(home)[0]) == sorted(first)
    assert Session.objects.get(source="codex").turns.count() == 2


def test_a_bad_file_is_named_and_the_rest_come_in(home):
    bad = home / ".codex/sessions/rollout-bad.jsonl"
    bad.write_text("<html>")
    with pytest.raises(CommandError) as refusal:
        run(home)
    assert (
        str(refusal.value) == f"{bad}: Line 1, column 1: this is not JSON: it begins with '<html>'."
    )
    assert titles() == ALL_THREE


def test_a_value_that_cannot_be_stored_holds_up_no_other_file(home, monkeypatch):
    fields = rows.turn_fields

    def overflowing(turn, *rest):
        return fields(replace(turn, created_at=10**18) if turn.prompt == "Café." else turn, *rest)

    monkeypatch.setattr(rows, "turn_fields", overflowing)
    with pytest.raises(CommandError, match=r"\.jsonl: It holds a value that cannot be stored"):
        run(home)
    assert titles() == ["Add a line to the log.", "From the sidecar"]


def test_the_newest_come_first_and_old_failures_arrive_dismissed(tmp_path, monkeypatch, audited):
    monkeypatch.setattr(history, "FIRST_FEW", 1)
    for days in (9, 3, 5):
        old = Transcript(tmp_path / "claude", age=days * 86400).prompt(f"{days} days").refused()
        os.utime(old.path, (10**9 - days,) * 2)
    ids, _ = run(tmp_path)
    sessions = [Session.objects.get(pk=each) for each in ids]
    assert [(each.title, each.state, each.needs_person) for each in sessions] == [
        ("3 days", "failed", True),
        ("5 days", "failed", False),
        ("9 days", "failed", False),
    ]


SAVINGS = {
    "BOM": lambda text: text.encode("utf-8-sig"),
    "PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "Windows": lambda text: text.replace("\n", "\r\n\r\n").encode(),
    "no last line end": lambda text: text.rstrip().encode(),
    "numbers with a point": lambda text: re.sub(r'(_tokens": ?\d+)', r"\1.0", text).encode(),
    "fence": lambda text: f"```json\n{text}```\n".encode(),
    "list": lambda text: json.dumps(list(map(json.loads, text.splitlines())), indent=1).encode(),
}


@pytest.mark.parametrize("pattern", ["-app/*.jsonl", "rollout-*"])
def test_a_transcript_reads_alike_however_it_was_saved(home, pattern):
    [path] = home.rglob(pattern)
    importing.import_file(path, "tester")
    clean = turns_of(Session.objects.get())
    for saving, save in SAVINGS.items():
        Session.objects.all().delete()
        [imported] = import_bytes(save(path.read_text()), "renamed.txt")
        assert (turns_of(Session.objects.get()), imported.remark) == (clean, ""), saving


@pytest.mark.parametrize("damage", [b'{"timestamp\n', b"\0" * 4096 + b"\n"], ids=["cut", "zeros"])
def test_damaged_and_half_written_lines_are_named_and_cost_only_themselves(damage):
    whole = lines_of("clean")
    content = b"".join([*whole[:3], damage, b'{"type": "new"}\n', *whole[3:], b'{"ti'])
    [imported] = import_bytes(content)
    assert imported.remark == (
        "Line 4 is not a JSON row, and was passed over. Line 26 is cut short, and was left out."
    )
    assert outline(Session.objects.get()) == "completed: completed[completed] completed"
    assert "2 rows" in findings_of(Session.objects.get())
    assert "not valid JSON (1), new (1)" in findings_of(Session.objects.get())


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text.replace(b"All done", b"Voil\xe0"), "Line 19: this is not UTF-8 text"),
        (lambda text: text.partition(b"\n")[0], "This transcript holds no prompt"),
        (lambda text: text.partition(b"\n")[2], "or lacks its first rows"),
        (gzip.compress, "It is compressed, and not as a zip"),
    ],
)
def test_what_cannot_be_read_truly_is_refused(spoil, message):
    with pytest.raises(Invalid, match=message):
        import_bytes(spoil(b"".join(lines_of("clean"))))
    assert not Session.objects.exists()


@pytest.mark.slow
@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_a_large_history_is_shared_between_processes(new_stack, tmp_path, database):
    stack, home = new_stack(database), write_history(tmp_path / "history", 60)
    done = stack.cli("import", home)
    assert (len(set(done.stdout.split())), done.stderr.splitlines()[-1]) == (
        60,
        "Read 60 of 60 files.",
    )
    assert stack.query("Part.objects.filter(type='tool').count()") == 60 * 40


def test_a_new_history_costs_few_queries_and_is_searchable(tmp_path, django_assert_max_num_queries):
    home = write_history(tmp_path, 3)
    with django_assert_max_num_queries(15 + 3 * 4):
        run(home)
    assert search.matching(Session.objects.all(), LAST_WORD).count() == 3
