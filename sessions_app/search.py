"""Full-text search over titles, prompts, replies and commands."""

import re
from collections.abc import Iterable
from uuid import UUID

from django.db import connection
from django.db.models import QuerySet
from django.db.models.expressions import RawSQL

from sessions_app.models import SearchEntry, Session

# PostgreSQL refuses a text vector over 1 MB, so long texts are indexed in slices.
_WORDS_PER_ENTRY = 10_000
_WORD = re.compile(r"[^\W_]{1,100}")


def index(session_id: UUID, texts: Iterable[str]) -> None:
    SearchEntry.objects.bulk_create(
        SearchEntry(session_id=session_id, text=" ".join(words[start : start + _WORDS_PER_ENTRY]))
        for words in map(_words, texts)
        for start in range(0, len(words), _WORDS_PER_ENTRY)
    )


def index_title(session: Session) -> None:
    SearchEntry.objects.filter(session=session, is_title=True).delete()
    SearchEntry.objects.create(session=session, is_title=True, text=" ".join(_words(session.title)))


def matching(sessions: QuerySet[Session], query: str) -> QuerySet[Session]:
    """Keep the sessions that hold every word of `query`, each as the start of a word."""
    words = _words(query)[:12]
    if not words:
        return sessions.none() if query.strip() else sessions
    for word in words:
        sessions = sessions.filter(pk__in=_sessions_with(word))
    return sessions


def _sessions_with(word: str) -> RawSQL:
    entries = "SELECT session_id FROM sessions_app_searchentry WHERE"
    if connection.vendor == "sqlite":
        found = "SELECT rowid FROM sessions_app_searchindex WHERE sessions_app_searchindex MATCH %s"
        return RawSQL(f"{entries} id IN ({found})", [f'"{word}"*'])
    return RawSQL(
        f"{entries} to_tsvector('simple', text) @@ to_tsquery('simple', %s)", [f"{word}:*"]
    )


def _words(text: str) -> list[str]:
    """Split here, so that both databases agree on what a word is."""
    return list(dict.fromkeys(_WORD.findall(text.lower())))
