import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dashboard.live import prose
from dashboard.live.prose import Prose
from dashboard.pages import figures
from dashboard.pages.markup import markdown
from tests.pages.scene import ANSWER
from tests.pages.visitor import parse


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
