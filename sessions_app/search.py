"""Full-text search over titles, prompts, replies and commands."""

import re
from collections.abc import Iterable
from typing import TypeVar
from uuid import UUID

from django.db import connection
from django.db.models import BooleanField, Exists, OuterRef, Q, QuerySet
from django.db.models.expressions import RawSQL

from sessions_app.models import Note, Part, SearchEntry, Session, Turn

Sessions = TypeVar("Sessions", bound=QuerySet[Session])

# PostgreSQL refuses a text vector over 1 MB, so long texts are indexed in slices.
_WORDS_PER_ENTRY = 10_000
_WORD = re.compile(r"[^\W_]{1,100}")
# A word is common if this many sessions have it: in the newest entries, and in the whole record.
_RECENT_ENTRIES = 2000
_COMMON_AMONG_RECENT = 10
_COMMON_IN_ALL = 250
# How many matches are read in order to count their sessions, each tried if the last fell short.
_SAMPLES = (1000, 8000, 64_000)


def index(session_id: UUID, texts: Iterable[str]) -> None:
    SearchEntry.objects.bulk_create(
        SearchEntry(session_id=session_id, text=" ".join(words[start : start + _WORDS_PER_ENTRY]))
        for words in map(_words, texts)
        for start in range(0, len(words), _WORDS_PER_ENTRY)
    )


def index_title(session: Session) -> None:
    SearchEntry.objects.filter(session=session, is_title=True).delete()
    SearchEntry.objects.create(session=session, is_title=True, text=" ".join(_words(session.title)))


def index_turns(turns: Iterable[Turn]) -> None:
    """Once each is made: its prompt and its model."""
    for turn in turns:
        index(turn.session_id, [f"{turn.model} {turn.prompt}"])


def index_failures(turns: Iterable[Turn]) -> None:
    """Once each has ended: the sentence of its error, and the provider's own."""
    for turn in turns:
        index(turn.session_id, [f"{turn.error_message} {turn.error_quote}"])


def index_notes(notes: Iterable[Note]) -> None:
    for note in notes:
        index(note.session_id, [note.text])


def index_parts(parts: Iterable[Part]) -> None:
    """Once the model has written each, whole or cut: its text, or a call's arguments."""
    for part in parts:
        text = "" if part.type == "reasoning" else part.text
        index(part.session_id, [text, str((part.input or {}).get("command", ""))])


def index_outputs(calls: Iterable[Part]) -> None:
    """Once each call has settled."""
    for call in calls:
        index(call.session_id, [call.output[:2000]])


def index_rows(rows: Iterable[object]) -> None:
    """For rows that arrive finished, as in an import. Other kinds of row are passed over."""
    rows = list(rows)
    turns = [row for row in rows if isinstance(row, Turn)]
    parts = [row for row in rows if isinstance(row, Part)]
    index_turns(turns)
    index_failures(turns)
    index_notes(row for row in rows if isinstance(row, Note))
    index_parts(parts)
    index_outputs(parts)


def matching(sessions: Sessions, query: str) -> Sessions:
    """Keep the sessions that hold every word of `query`, each as the start of a word.

    It suits a page of the newest. The index costs as much as a word has matches, so a common word
    is instead looked for session by session, which ends as soon as the page is full.
    """
    words = _words(query)[:12]
    if not words:
        return sessions.none() if query.strip() else sessions
    for word in words:
        if _is_common(word):
            sessions = sessions.filter(Exists(_scanned(word).filter(session=OuterRef("pk"))))
        else:
            sessions = sessions.filter(pk__in=_indexed(word).values("session"))
    return sessions


def _is_common(word: str) -> bool:
    """Among the newest, or the page would fill late; and in all, or it might never fill."""
    newest = SearchEntry.objects.order_by("-pk").values_list("pk", flat=True).first() or 0
    recent = _scanned(word).filter(pk__gt=newest - _RECENT_ENTRIES).values("session").distinct()
    if recent[:_COMMON_AMONG_RECENT].count() < _COMMON_AMONG_RECENT:
        return False
    for limit in _SAMPLES:
        sessions = list(_indexed(word, limit).values_list("session", flat=True))
        if len(set(sessions)) >= _COMMON_IN_ALL:
            return True
        if len(sessions) < limit:
            break
    return False


def _scanned(word: str) -> QuerySet[SearchEntry]:
    return SearchEntry.objects.filter(Q(text__startswith=word) | Q(text__contains=f" {word}"))


def _indexed(word: str, limit: int | None = None) -> QuerySet[SearchEntry]:
    if connection.vendor == "sqlite":
        found = "SELECT rowid FROM sessions_app_searchindex(%s) LIMIT %s"
        return SearchEntry.objects.filter(pk__in=RawSQL(found, [f'"{word}"*', limit or -1]))
    holds = "to_tsvector('simple', text) @@ to_tsquery('simple', %s)"
    return SearchEntry.objects.filter(RawSQL(holds, [f"{word}:*"], BooleanField()))[:limit]


def _words(text: str) -> list[str]:
    """Split here, so that both databases agree on what a word is."""
    return list(dict.fromkeys(_WORD.findall(text.lower())))
