import pytest
from django.db import transaction
from hypothesis import given, settings
from hypothesis import strategies as st

from dashboard.live import prose
from dashboard.live.prose import Prose
from dashboard.pages import figures, markup
from dashboard.pages.markup import diff, markdown
from tests.pages.scene import ANSWER
from tests.pages.visitor import parse
from tests.support.record import text


@pytest.mark.parametrize(
    "source",
    [
        "<script>alert(1)</script><img src=x><!--slot turns-->",
        "![secret](https://example.com/leak.png)",
        "[go](javascript:alert(1)) [go](/logout/) [go](data:text/html,x) [go](//example.com)",
        '```"><img src=x>\n</code><img src=x>\n```',
        "```html\n<img src=x>\n```",
        "| a |\n|--:|\n| <img src=x> |",
        '[a](https://example.com/ "\\" style=\\"x")',
    ],
)
def test_markdown_runs_nothing_loads_nothing_and_styles_nothing(source):
    html = markdown(source)
    elements = parse(html).all()
    assert not {"script", "img"} & {element.tag for element in elements}
    assert not any("style" in element.attributes for element in elements)
    assert all(a.attributes["href"].startswith("https://") for a in parse(html).all("a"))
    assert "<!--" not in html


def test_code_is_highlighted_and_headings_rank_below_the_pages_own():
    html = parse(markdown("# Title\n```python\ndef f(): ...\n```"))
    assert html.one("h3").text == "Title"
    assert html.one("span", **{"class": "hl-k"}).text == "def"


@pytest.mark.parametrize(
    "source",
    [
        "Edit pkg/__init__.py now",
        "The __init__ method and __repr__",
        "See __tests__/a.js, lib/_x_/b and self._a_",
        "Match src/*.py and tests/*.py",
        "Match src/**/a and lib/**/b",
        "2*3*4 is a*b",
    ],
)
def test_names_from_code_keep_their_underscores_and_stars(source):
    assert parse(markdown(source)).text == source


@pytest.mark.parametrize(
    ("source", "tag", "words"),
    [
        ("**src/** is new", "strong", "src/"),
        ("**/api/users**.", "strong", "/api/users"),
        ("**pkg/__init__.py**", "strong", "pkg/__init__.py"),
        ("__two words__", "strong", "two words"),
        ("It is _not so._ Really", "em", "not so."),
        ("It is *not*.", "em", "not"),
        ("这是*重点*内容", "em", "重点"),
    ],
)
def test_emphasis_that_was_meant_stays(source, tag, words):
    assert parse(markdown(source)).one(tag).text == words


def test_a_task_list_has_boxes():
    html = parse(markdown("- [x] Done\n- [ ] To do"))
    assert ["checked" in box.attributes for box in html.all("input")] == [True, False]
    assert html.text == "Done To do"


SPARSE_TABLE = "|a" * 250 + "|\n" + "|-" * 250 + "|\n" + "|\n" * 250 + "\n"


@pytest.mark.parametrize(
    "source",
    [SPARSE_TABLE * 2, f"[a]: https://example.com/{'x' * 30_000}\n\n" + "[a] " * 750],
    ids=["sparse tables", "one long reference"],
)
def test_markdown_that_would_swell_is_plain_text_and_says_so(source):
    html = markdown(f"{source}<b>")
    assert len(html) < 2 * len(source)
    assert "Shown as plain text" in html
    assert "&lt;b&gt;" in html


def test_code_on_which_the_highlighter_runs_away_is_shown_without_colours():
    html = parse(markdown("**Bold**\n```c\nint a" + "\n" * 15_000 + ";\n```"))
    assert html.all("span") == []
    assert (html.one("strong").text, html.one("code").text) == ("Bold", "int a ;")
    assert parse(markdown("```c\nint a;\n```")).all("span"), "the next text is not harmed"


def test_a_pages_allowance_runs_out_on_its_oldest_texts(monkeypatch):
    monkeypatch.setattr(markup, "PAGE_CHARACTERS", 150)
    texts = [f"**{n}** {'word ' * 10}" for n in range(4)]
    html = markup.markdown_of_each(texts)
    assert ["<strong>" in html[text] for text in texts] == [False, False, True, True]


def test_a_diff_of_very_many_lines_does_not_swell():
    assert len(diff("+\n" * 100_000)) < 300_000


def test_only_a_newline_ends_a_line_of_a_diff():
    [line] = parse(diff("-old\x0c+still old\n")).all("span")
    assert line.attributes["class"] == "removed"


class Page:
    """Does what static/console/streams.js does."""

    def __init__(self):
        self.prose, self.finished, self.draft, self.tail = Prose(), "", "", ""

    def add(self, text):
        self.prose.add(text)
        self.tail += text
        if layout := self.prose.lay_out():
            self.finished += layout.finished
            self.draft, self.tail = layout.draft, layout.tail


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.integers(0, len(ANSWER)), max_size=12).map(sorted))
def test_however_a_reply_is_chunked_a_tab_shows_what_a_newcomer_would(cuts):
    page = Page()
    for start, end in zip([0, *cuts], [*cuts, len(ANSWER)], strict=True):
        page.add(ANSWER[start:end])
        newcomer = Page()
        newcomer.add(ANSWER[:end])
        assert (page.finished + page.draft, page.tail) == (
            newcomer.finished + newcomer.draft,
            newcomer.tail,
        )
    assert page.finished + page.draft == markdown(ANSWER)


@pytest.mark.parametrize("hostile", [SPARSE_TABLE, "\n" * 1_000_001], ids=["swells", "too long"])
def test_a_stream_that_cannot_be_formatted_goes_on_as_plain_text(hostile):
    page = Page()
    page.add(f"**First**\n\n{hostile}")
    page.add("\n**Last**\n")
    assert "Shown as plain text" in page.finished + page.draft
    assert page.tail.endswith("**Last**\n")


def test_a_long_nested_list_is_not_cut_where_its_indent_would_read_as_code():
    page = Page()
    for _ in range(100):
        for line in ("1. A step\n", "\n", "    - with a detail that is long enough\n"):
            page.add(line)
    assert "<pre>" not in page.finished + page.draft


@pytest.mark.parametrize("opening", ["", "```\n"])
def test_the_work_for_a_line_does_not_grow_with_the_reply(monkeypatch, opening):
    rendered = []
    monkeypatch.setattr(prose, "markdown", lambda text: rendered.append(len(text)) or "")
    page = Page()
    page.add(f"Here:\n{opening}")
    for _ in range(3000):
        page.add("- one more item of a very long list\n")
    assert max(rendered) < prose.MAX_DRAFT_CHARACTERS + 100


@pytest.mark.parametrize(
    ("known", "unpriced", "expected"),
    [(None, 0, "\N{EN DASH}"), (None, 2, "unknown"), (1.5, 1, "≥ $1.50"), (0.001, 0, "<$0.01")],
)
def test_an_unknown_cost_is_never_shown_as_zero(known, unpriced, expected):
    assert figures.cost(known, unpriced) == expected


@pytest.mark.django_db(transaction=True)
def test_a_page_holds_no_transaction_while_it_waits_for_markdown(record, operator, monkeypatch):
    session = record.start()
    record.reply(session, text("Some **bold** words."))
    holding, format_all = [], markup.markdown_of_each

    def watched(texts):
        holding.append(not transaction.get_autocommit())
        return format_all(texts)

    monkeypatch.setattr(markup, "markdown_of_each", watched)
    assert "Some bold words." in operator.get(session.get_absolute_url()).one(id="turns").text
    assert holding == [False]


def test_a_findings_names_are_set_as_code_and_stay_text():
    assert markup.with_code("`<b>` was <i>") == "<code>&lt;b&gt;</code> was &lt;i&gt;"
