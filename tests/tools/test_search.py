import asyncio
import os

import pytest

from sessions_app.tools import search
from sessions_app.tools.context import RESULT_LIMIT
from workers import tools

RUNAWAY = {"pattern": "(a+)+$"}


@pytest.fixture
def tree(workspace):
    for name in ("a.py", ".hidden.py", "src/b.py", "src/deep/c.html", "node_modules/m/d.py"):
        (workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace / name).write_text(f"first\r\nneedle in {name}\r\n")


@pytest.mark.parametrize(
    ("pattern", "found"),
    [
        ("*.py", ".hidden.py a.py"),
        ("**/*.py", ".hidden.py a.py src/b.py"),
        ("src/**", "src/b.py src/deep/c.html"),
        ("./src/**/*.{py,html}", "src/b.py src/deep/c.html"),
        ("{workspace}/*/b.p?", "src/b.py"),
        ("src/b.py", "src/b.py"),
        ("**/node_modules/**/*.py", "node_modules/m/d.py"),
        ("node_modules/*/*", "node_modules/m/d.py"),
        ("nowhere/*", "[Nothing matches.]"),
    ],
)
def test_glob_lists_the_files_that_match(use, workspace, tree, pattern, found):
    result = use("glob", pattern=pattern.replace("{workspace}", str(workspace)))
    assert result.ok
    assert result.output.split() == found.split()


def test_grep_gives_path_line_and_text(use, tree):
    result = use("grep", pattern=r"(?i)NEEDLE.*\.py$")
    assert result.output.splitlines() == [
        f"{name}:2:needle in {name}" for name in (".hidden.py", "a.py", "src/b.py")
    ]
    assert result.summary == "3 matches"


@pytest.mark.parametrize("path", ["src/deep", "src/b.py", "node_modules"])
def test_grep_searches_only_the_path_that_is_named(use, tree, path):
    [row] = use("grep", pattern="needle", path=path).output.splitlines()
    assert row.startswith(path)


def test_grep_passes_over_pipes_and_binaries_but_reads_utf_16(use, workspace):
    os.mkfifo(workspace / "pipe")
    (workspace / "binary").write_bytes(b"needle\0")
    (workspace / "wide").write_text("needle é", "utf-16")
    assert use("grep", pattern="needle").output == "wide:1:needle é\n"


def test_a_file_name_that_is_not_text_is_listed_safely(use, workspace):
    try:
        (workspace / os.fsdecode(b"\xff\xfe\nx")).touch()
    except OSError:
        pytest.skip("this file system takes only UTF-8 names")
    assert use("glob", pattern="*").output == "??\\nx\n"
    assert use("read", path=".").output == "\ufffd\ufffd\nx\n"


def test_results_are_bounded_and_say_so(use, workspace):
    (workspace / "a").write_text("x" * 100_000 + "needle" + "x" * 100_000 + "\nneedle" * 50_000)
    result = use("grep", pattern="needle")
    assert "xneedlex" in result.output
    assert result.output.endswith("Narrow the search to see them.]")
    assert len(result.output) < RESULT_LIMIT + 100
    assert result.summary.startswith("first ")


@pytest.mark.parametrize(
    ("tool", "pattern"),
    [("grep", "("), ("grep", "a{99999999999}"), ("grep", "(" * 5000), ("glob", "{a,b}" * 20)],
    ids=["open", "huge", "deep", "braces"],
)
def test_a_bad_pattern_is_named_as_the_cause(use, tool, pattern):
    assert use(tool, pattern=pattern).summary == "bad pattern"


def test_a_workspace_cannot_replace_the_finders_modules(use, workspace):
    (workspace / "json.py").write_text("raise SystemExit(9)")
    assert use("glob", pattern="*").output == "json.py\n"


def test_a_runaway_pattern_times_out(use, workspace, monkeypatch):
    (workspace / "a").write_text("a" * 100 + "b")
    monkeypatch.setattr(search, "SEARCH_SECONDS", 0.3)
    assert use("grep", **RUNAWAY).summary == "timed out after 0.3 s"


def test_a_runaway_pattern_leaves_the_loop_free_to_cancel_it(workspace):
    (workspace / "a").write_text("a" * 100 + "b")
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(tools.run("grep", RUNAWAY, workspace=workspace), 0.3))


def make(workspace, *names):
    for name in names:
        (workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace / name).write_text("needle\n")


@pytest.mark.parametrize(
    ("pattern", "found"),
    [
        ("app/[id]/*.tsx", "app/[id]/page.tsx"),
        ("**/[id]/page.tsx", "app/[id]/page.tsx app/i/page.tsx"),
        ("app/[[...slug]]/*", "app/[[...slug]]/page.tsx"),
        ("app/(shop)/[slug].tsx", "app/(shop)/[slug].tsx"),
        ("app/{a,b}/*", "app/{a,b}/x"),
        ("app/[h-j]/*", "app/i/page.tsx"),
        ("app/i", "app/i/page.tsx"),
        ("app/i/", "app/i/page.tsx"),
    ],
)
def test_glob_takes_a_name_that_exists_as_it_is_written(use, workspace, pattern, found):
    make(workspace, "app/[id]/page.tsx", "app/i/page.tsx", "app/[[...slug]]/page.tsx")
    make(workspace, "app/(shop)/[slug].tsx", "app/{a,b}/x")
    assert use("glob", pattern=pattern).output.split() == found.split()


@pytest.mark.parametrize(
    ("tool", "given", "found"),
    [
        ("grep", {}, "keep.log src/a.py src/mine.log"),
        ("grep", {"path": "src"}, "src/a.py src/mine.log"),
        ("grep", {"path": "dist"}, "dist/a.py dist/b.log"),
        ("grep", {"path": "a.log"}, "a.log"),
        ("glob", {"pattern": "**/*.py"}, "src/a.py"),
        ("glob", {"pattern": "dist/*"}, "dist/a.py dist/b.log"),
        ("glob", {"pattern": "**/dist/*.py"}, "dist/a.py"),
        ("glob", {"pattern": "a.log"}, "a.log"),
    ],
)
def test_what_git_ignores_is_passed_over_unless_it_is_named(use, workspace, tool, given, found):
    make(workspace, "a.log", "keep.log", "dist/a.py", "dist/b.log", "local.py")
    make(workspace, "src/a.py", "src/made.py", "src/b.log", "src/mine.log", ".git/info/exclude")
    (workspace / ".gitignore").write_text("\ufeffdist/\r\n*.log\r\n!keep.log\r\n\\\r\n")
    (workspace / ".git/info/exclude").write_text("local.py\n")
    (workspace / "src/.gitignore").write_text("/made.py\n!mine.log\n")
    rows = use(tool, **{"pattern": "needle", **given}).output.splitlines()
    assert [row.partition(":")[0] for row in rows] == found.split()


def test_an_empty_search_says_when_it_passed_over_ignored_files(use, workspace):
    make(workspace, "a.log")
    (workspace / ".gitignore").write_text("*.log\n")
    assert ".gitignore" in use("grep", pattern="needle").output
    assert ".gitignore" in use("glob", pattern="*.log").output


@pytest.mark.parametrize(
    ("rules", "found"),
    [
        ("* !*/ !*.py", "a.py data/in/c.py"),
        ("data/** !data/keep.txt", "a.py data/keep.txt"),
        ("data/** !data/**/ !*.py", "a.py data/in/c.py"),
    ],
)
def test_a_folder_whose_files_are_let_back_in_is_entered(use, workspace, rules, found):
    make(workspace, "a.py", "data/keep.txt", "data/in/c.py", "data/in/d.bin")
    (workspace / ".gitignore").write_text(rules.replace(" ", "\n"))
    rows = use("grep", pattern="needle").output.splitlines()
    assert [row.partition(":")[0] for row in rows] == found.split()
