"""A signed-in person, through Django's test client."""

from html.parser import HTMLParser

from django.test import Client

from dashboard.access import users
from dashboard.access.roles import Role

_VOID = {"input", "meta", "link", "img", "br", "hr"}


class Element:
    def __init__(self, tag, attributes):
        self.tag, self.attributes, self.children = tag, dict(attributes), []

    @property
    def text(self):
        """With the whitespace that a browser would show."""
        return " ".join(self._raw_text().split())

    def all(self, tag=None, **wanted):
        """`data_kind="tool"` stands for data-kind."""
        found = []
        for child in (c for c in self.children if isinstance(c, Element)):
            fits = (child.attributes.get(k.replace("_", "-")) == v for k, v in wanted.items())
            found += [child] if tag in (None, child.tag) and all(fits) else []
            found += child.all(tag, **wanted)
        return found

    def one(self, tag=None, **wanted):
        [found] = self.all(tag, **wanted)
        return found

    @property
    def buttons(self):
        return [button.text for button in self.all("button")]

    @property
    def spinners(self):
        return len(self.all(aria_busy="true"))

    def _raw_text(self):
        return "".join(c if isinstance(c, str) else c._raw_text() for c in self.children)


class _Parser(HTMLParser):
    def __init__(self):
        super().__init__()
        self.open = [Element("", {})]

    def handle_starttag(self, tag, attrs):
        self.open[-1].children.append(element := Element(tag, attrs))
        if tag not in _VOID:
            self.open.append(element)

    def handle_endtag(self, tag):
        if tag not in _VOID:
            assert self.open.pop().tag == tag, f"A stray </{tag}>"

    def handle_data(self, data):
        self.open[-1].children.append(data)


def parse(html):
    parser = _Parser()
    parser.feed(html)
    [document] = parser.open
    return document


class Visitor:
    def __init__(self, role):
        self.user, self.client = users.add(role, Role(role), ""), Client()
        self.client.force_login(self.user, backend="django.contrib.auth.backends.ModelBackend")

    def get(self, place, status=200, /, **query):
        path = place if isinstance(place, str) else place.get_absolute_url()
        return _checked(self.client.get(path, query), status)

    def press(self, path, status=200, **data):
        """As htmx posts it."""
        return _checked(self.client.post(path, data, headers={"HX-Request": "true"}), status)

    def submit(self, path, status, **data):
        return _checked(self.client.post(path, data), status)


def _checked(response, status):
    page = parse(response.text)
    assert response.status_code == status, page.text
    return page
