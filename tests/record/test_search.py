"""A common word is scanned for and a rare one is looked up. Both must find the same sessions."""

import pytest

from sessions_app import search
from sessions_app.models import Session

TITLES = ["Build the app", "Rebuild", "Fix the BUILDER", "app_build", "Schéma 100%", "Other"]


@pytest.mark.parametrize("is_common", [True, False])
@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("build", ["Build the app", "Fix the BUILDER", "app_build"]),
        ("the build", ["Build the app", "Fix the BUILDER"]),
        ("SCHÉ 10", ["Schéma 100%"]),
        ("uild", []),
    ],
)
def test_both_ways_match_the_starts_of_words(record, monkeypatch, is_common, query, found):
    monkeypatch.setattr(search, "_is_common", lambda word: is_common)
    for title in TITLES:
        record.start(None, title=title)
    assert [s.title for s in search.matching(Session.objects.order_by("pk"), query)] == found


def test_a_word_is_common_only_if_many_sessions_have_it_lately_and_in_all(record, monkeypatch):
    limits = {
        "RECENT_ENTRIES": 12,
        "COMMON_AMONG_RECENT": 2,
        "COMMON_IN_ALL": 4,
        "SAMPLES": (4, 99),
    }
    for name, value in limits.items():
        monkeypatch.setattr(search, f"_{name}", value)
    for words in ["always once"] * 4 + ["always lately"] * 3:
        search.index(record.start(None).pk, [words] * 3)
    words = ["always", "once", "lately", "never"]
    assert [word for word in words if search._is_common(word)] == ["always"]
