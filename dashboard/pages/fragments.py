"""A page is made of fragments, so that its first load and its live updates are the same HTML.

Each is one element with an id. The browser morphs it over the element with that id, or else
inserts it into the slot that its `data-into` names, by `data-order`.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from django.template.loader import render_to_string
from django.utils.safestring import SafeString, mark_safe

from dashboard.access.roles import Role

# Escaping keeps any text from outside from looking like these.
_SLOT = re.compile(r"<!--slot ([\w-]+)-->")
_PROSE = re.compile(r"<!--prose ([\w-]+)-->")


@dataclass(frozen=True)
class Fragment:
    id: str
    html: str
    into: str = ""

    def with_prose(self, prose: Mapping[str, str]) -> "Fragment":
        return replace(self, html=with_prose(self.html, prose))


def with_prose(html: str, prose: Mapping[str, str]) -> str:
    """Fill the places that templates leave for Markdown, given the HTML of each part's text."""
    return _PROSE.sub(lambda place: prose[place[1]], html)


def render(template: str, role: Role | None, **context: Any) -> str:
    """With no request, so that everyone in one role can be sent the same result."""
    context.update(can_operate=role in (Role.OPERATOR, Role.ADMIN), can_inspect=role == Role.ADMIN)
    return render_to_string(template, context).strip()


def assemble(fragments: Iterable[Fragment]) -> dict[str, SafeString]:
    """For a first load: the outermost fragments by id, with their slots filled."""
    slots: dict[str, list[Fragment]] = defaultdict(list)
    for fragment in fragments:
        slots[fragment.into].append(fragment)

    def filled(fragment: Fragment) -> str:
        return _SLOT.sub(lambda slot: "".join(map(filled, slots[slot[1]])), fragment.html)

    return {fragment.id: mark_safe(filled(fragment)) for fragment in slots[""]}


def joined(fragments: Iterable[Fragment]) -> str:
    return "".join(fragment.html for fragment in fragments)
