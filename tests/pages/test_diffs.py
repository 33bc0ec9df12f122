"""A diff's lines, as the page numbers and colours them."""

from difflib import unified_diff

import pytest

from dashboard.pages import diffs
from tests.pages.visitor import parse


def shown(before, after, path="a.py", **how):
    lines = (text.splitlines(keepends=True) for text in (before, after))
    diff = diffs.read(path, "".join(unified_diff(*lines, "a", "b", n=10**6)), **how)
    return diff, parse(diffs.as_html(diff, takes_comments=True))


def rows(page):
    return [(row.attributes["data-side"], row.attributes["data-line"]) for row in page.all("div")]


def test_only_the_lines_near_a_change_are_shown_with_their_true_numbers():
    before = "".join(f"line {number}\n" for number in range(1, 41))
    after = before.replace("line 10\n", "").replace("line 30\n", "line 30\nnew\n")

    diff, page = shown(before, after)

    assert [p.text for p in page.all("p")] == ["6 unchanged lines", "14 unchanged lines"]
    assert rows(page)[2:5] == [("new", "9"), ("old", "10"), ("new", "10")]
    assert page.one(**{"class": "line added"}).attributes["data-line"] == "30"
    assert diff.has_more_context
    assert len(rows(shown(before, after, whole=True)[1])) == 41


def test_code_is_coloured_from_the_start_of_its_file_and_an_edit_is_marked():
    before = '"""A\n' + "long\n" * 10 + 'text."""\nif age > limit:\n'

    _, page = shown(before, before.replace("limit", "max_age"))

    added = page.one(**{"class": "line added"})
    assert added.one(**{"class": "hl-k"}).text == "if"
    assert added.one(**{"class": "edited"}).text == "max_age"


@pytest.mark.parametrize(
    ("before", "after", "read"),
    [
        ("", "<img src=x onerror=alert(1)>\n", ["<img src=x onerror=alert(1)>"]),
        ("", "ok \u202e evil\n", ["ok \\u202e evil"]),
        ("a\r\n", "b\r\n", ["a", "b"]),
        ("a\r\n", "a\n", ["a\\r", "a"]),
        ("-- a\n", "++ b\n", ["-- a", "++ b"]),
    ],
)
def test_a_line_reads_as_what_it_holds(before, after, read):
    _, page = shown(before, after, "a.html")

    assert [code.text for code in page.all("code")] == read
    assert page.all("img") == []


def test_what_is_too_long_to_show_is_counted(monkeypatch):
    monkeypatch.setattr(diffs, "MAX_LINES", 2)

    diff, page = shown("", "x" * (diffs.MAX_LINE_CHARACTERS + 5) + "\nb\nc\n", "a.txt")

    assert page.one("small").text == "and 5 more characters"
    assert diff.lines_left_out == 1
