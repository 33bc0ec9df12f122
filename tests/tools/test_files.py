import errno
import os
import re
import stat

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from sessions_app.tools.context import RESULT_LIMIT
from sessions_app.tools.diff import DIFF_LIMIT, diff
from sessions_app.tools.disk import EDIT_LIMIT

FILE_TOOLS = {
    "read": {},
    "write": {"content": "changed"},
    "edit": {"old": "secret", "new": "changed"},
    "grep": {"pattern": "secret"},
}


@pytest.fixture
def outside(workspace):
    """A neighbour whose name begins like the workspace's, and links that lead to it."""
    folder = workspace.with_name("workspace-2")
    folder.mkdir()
    (folder / "file").write_text("secret")
    (workspace / "to-folder").symlink_to(folder)
    (workspace / "to-file").symlink_to(folder / "file")
    (workspace / "dangling").symlink_to(folder / "new")
    return folder


@pytest.mark.parametrize("tool", FILE_TOOLS)
@pytest.mark.parametrize(
    "path",
    [
        "../workspace-2/file",
        "{outside}/file",
        "to-file",
        "to-folder/file",
        "to-folder/new/deep",
        "missing/../to-file",
        "loop/../to-folder/file",
        "dangling",
    ],
)
def test_no_path_leads_out_of_the_workspace(use, workspace, outside, tool, path):
    (workspace / "loop").symlink_to("loop")
    result = use(tool, path=path.format(outside=outside), **FILE_TOOLS[tool])
    assert not result.ok
    assert result.summary in ("outside the workspace", "link loop")
    assert {file.name: file.read_text() for file in outside.iterdir()} == {"file": "secret"}


def test_a_search_follows_no_link_out_of_the_workspace(use, outside):
    assert use("grep", pattern="secret").summary == "0 matches"
    for pattern in ("**/*", "*/*", "*/../../workspace-2/*", "{..,x}/workspace-2/*"):
        assert use("glob", pattern=pattern).summary == "0 files"
    for pattern in ("../*/file", f"{outside}/*", "to-folder/*"):
        assert use("glob", pattern=pattern).summary == "outside the workspace"


def test_a_link_within_the_workspace_is_followed_and_kept(use, workspace):
    (workspace / "real").write_text("one")
    (workspace / "link").symlink_to("real")
    assert use("edit", path=str(workspace / "link"), old="one", new="two").ok
    assert (workspace / "link").is_symlink()
    assert (workspace / "real").read_text() == "two"


@pytest.mark.parametrize("tool", ["read", "write", "edit"])
def test_a_pipe_is_refused_without_waiting_on_it(use, workspace, tool):
    os.mkfifo(workspace / "pipe")
    assert use(tool, path="pipe", **FILE_TOOLS[tool]).summary == "not a file"


@pytest.mark.parametrize("tool", FILE_TOOLS)
@pytest.mark.parametrize(
    ("path", "summary"),
    [("a\0b", "NUL in the path"), ("x" * 300, "file name too long"), ("loop", "link loop")],
    ids=["nul", "long", "loop"],
)
def test_an_impossible_path_is_an_ordinary_failure(use, workspace, tool, path, summary):
    (workspace / "loop").symlink_to("loop")
    result = use(tool, path=path, **FILE_TOOLS[tool])
    assert (result.ok, result.summary) == (False, summary)


def test_read_numbers_lines_and_says_where_to_go_on(use, workspace):
    (workspace / "a").write_bytes("one\r\ntwo\u2028still\nthree\nfour".encode())
    assert use("read", path="a").output == "1\tone\n2\ttwo\u2028still\n3\tthree\n4\tfour\n"
    page = use("read", path="a", offset=3, limit=1)
    assert page.output == "3\tthree\n[There is more. Continue with offset 4.]"
    assert use("read", path="a", offset=5).output == "a has only 4 lines."


def test_read_is_bounded_however_long_the_file_or_its_lines(use, workspace):
    (workspace / "a").write_text("x" * 5_000_000 + "\n" + ("y" * 1000 + "\n") * 100)
    output = use("read", path="a").output
    assert "x [4,998,000 more characters in this line]\n2\ty" in output
    assert len(output) < RESULT_LIMIT + 100


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32", "latin-1"])
def test_read_understands_other_encodings(use, workspace, encoding):
    (workspace / "a").write_text("café\n", encoding)
    assert use("read", path="a").output == "1\tcafé\n"


def test_read_tells_of_folders_and_of_empty_binary_and_missing_files(use, workspace):
    (workspace / "sub").mkdir()
    (workspace / "empty").touch()
    (workspace / "binary").write_bytes(b"\x7fELF\0")
    assert use("read", path=".").output == "binary\nempty\nsub/\n"
    assert use("read", path="empty").output == "[empty is empty.]"
    assert use("read", path="binary").summary == "binary file"
    assert use("read", path="gone").output == "gone: No such file or directory."


def test_write_creates_folders_and_shows_what_it_changed(use, workspace):
    created = use("write", path="a/b", content="one\n\ud83d\n")
    assert (workspace / "a/b").read_text() == "one\n\ufffd\n"
    assert created.diff == "--- /dev/null\n+++ b/a/b\n@@ -0,0 +1,2 @@\n+one\n+\ufffd\n"
    replaced = use("write", path="a/b", content="one\n")
    assert replaced.diff == "--- a/a/b\n+++ b/a/b\n@@ -1,2 +1,1 @@\n one\n-\ufffd\n"
    assert replaced.summary == "+0 -1"


def test_a_write_that_fails_leaves_the_old_file_and_nothing_else(use, workspace, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    (workspace / "a").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    assert use("write", path="a", content="new").summary == "no space left on device"
    assert {file.name: file.read_text() for file in workspace.iterdir()} == {"a": "old"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "latin-1"])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_edit_keeps_the_encoding_the_line_endings_and_the_mode(use, workspace, encoding, ending):
    def encoded(*lines):
        return ("\ufeff" * encoding.endswith("be") + ending.join(lines)).encode(encoding)

    file = workspace / "a"
    file.write_bytes(encoded("café", "one", "two", "end"))
    file.chmod(0o751)
    assert use("edit", path="a", old="one\ntwo", new="ün\n\\1\ntrois").summary == "+3 -2"
    assert file.read_bytes() == encoded("café", "ün", "\\1", "trois", "end")
    assert stat.S_IMODE(file.stat().st_mode) == 0o751


def test_edit_leaves_stray_bytes_and_mixed_endings_as_they_are(use, workspace):
    (workspace / "a").write_bytes(b"\xc3\xa9\xff\r\n\r\nold\nlast\r\n")
    assert use("edit", path="a", old="old", new="new\nnewer").ok
    assert (workspace / "a").read_bytes() == b"\xc3\xa9\xff\r\n\r\nnew\nnewer\nlast\r\n"


@pytest.mark.parametrize(
    ("content", "old", "new", "summary"),
    [
        (b"abc", "x", "y", "no match"),
        (b"aaa", "aa", "y", "several matches"),
        (b"abc", "b", "b", "no change"),
        (b"caf\xe9 b", "b", "😀", "wrong encoding"),
        (b"a\0b", "b", "c", "binary file"),
        pytest.param(b"b" + b"a" * EDIT_LIMIT, "b", "c", "too large", id="large"),
    ],
)
def test_an_edit_that_cannot_be_made_changes_nothing(use, workspace, content, old, new, summary):
    (workspace / "a").write_bytes(content)
    result = use("edit", path="a", old=old, new=new)
    assert (result.ok, result.summary) == (False, summary)
    assert (workspace / "a").read_bytes() == content


def patched(before, patch):
    old, new, position = before.splitlines(keepends=True), [], 0
    for row in patch.replace("\n\\ No newline at end of file\n", "\0").splitlines(True)[2:]:
        for piece in filter(None, row.split("\0")):
            if hunk := re.match(r"@@ -(\d+),(\d+)", piece):
                start = int(hunk[1]) - (hunk[2] != "0")
                new += old[position:start]
                position = start
                continue
            if piece[0] != "+":
                assert old[position] == piece[1:]
                position += 1
            if piece[0] != "-":
                new.append(piece[1:])
    return "".join(new + old[position:])


LINES = st.lists(st.sampled_from(["a\n", "b\n", "c\n", "d"]), max_size=20).map("".join)


@settings(derandomize=True, deadline=None, database=None)
@given(LINES, LINES, LINES, LINES)
@example("h\n" * 9, "a\n" * 2500, "b\n" * 2500, "t\n" * 9)
def test_a_diff_turns_the_old_text_into_the_new(head, old, new, tail):
    before, after = head + old + tail, head + new + tail
    assert patched(before, diff("a", before, after).text) == after


@pytest.mark.parametrize("path", ["~/notes", "$HOME/notes", "C:\\Users\\me\\notes", "notes/"])
def test_a_path_that_would_land_somewhere_unmeant_is_refused(use, workspace, path):
    assert not use("write", path=path, content="x").ok
    assert list(workspace.iterdir()) == []


def test_a_diff_has_every_lost_line_in_full(use, workspace):
    lines = [f"{number} {'x' * 3000}\n" for number in range(100)]
    (workspace / "a").write_text("".join(lines))
    assert "".join(f"-{line}" for line in lines) in use("write", path="a", content="").diff


def test_a_diff_past_its_limit_says_first_what_it_leaves_out():
    text = diff("a", ("x" * 998 + "\n") * 1500, "new\n").text
    assert "501 more lines are removed and 1 added" in text.split("\n")[2]
    assert len(text) < DIFF_LIMIT + 200


def test_a_path_past_the_limit_is_refused_before_it_is_resolved(use):
    assert use("read", path="a/../" * 1000 + "b").summary == "path too long"
