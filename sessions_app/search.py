"""Full-text search. `searchable.py` says what is in it, and `words.py` what a word is."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar
from uuid import UUID

from django.db import connection
from django.db.models import BooleanField, Exists, OuterRef, Q, QuerySet
from django.db.models.expressions import RawSQL

from sessions_app import searchable, sql, words
from sessions_app.models import Note, Part, SearchEntry, Session, Turn

Sessions = TypeVar("Sessions", bound=QuerySet[Session])

# Of a longer query, the longest words count.
MAX_QUERY_WORDS = 16
# PostgreSQL refuses a text vector over 1 MB, so long texts are indexed in slices.
_WORDS_PER_ENTRY = 5000
# A word is common if this many entries hold it; and lately common if a few of the newest do.
_MANY = 10_000
_NEWEST_ENTRIES, _FEW = 2000, 5
# Scanning is chosen if at least one in this many of the newest sessions matches.
_DENSE = 10


def index(session_id: UUID, texts: Iterable[str]) -> None:
    _store((session_id, words.to_store(text)) for text in texts)


def index_title(session: Session) -> None:
    """With its model and the name of its folder."""
    SearchEntry.objects.filter(session=session, is_title=True).delete()
    text = " ".join(searchable.of_session(session))
    SearchEntry.objects.create(session=session, is_title=True, text=text)


def index_turns(turns: Iterable[Turn]) -> None:
    """Once each is made: its prompt and its model."""
    _store((turn.session_id, searchable.of_turn(turn)) for turn in turns)


def index_failures(turns: Iterable[Turn]) -> None:
    """Once each has ended: the sentence of its error, and the provider's own."""
    _store((turn.session_id, searchable.of_failure(turn)) for turn in turns)


def index_notes(notes: Iterable[Note]) -> None:
    _store((note.session_id, searchable.of_note(note)) for note in notes)


def index_parts(parts: Iterable[Part]) -> None:
    """Once the model has written each, whole or cut: its text, or a call's arguments."""
    _store((part.session_id, searchable.of_part(part)) for part in parts)


def index_outputs(calls: Iterable[Part]) -> None:
    """Once each call has settled."""
    _store((call.session_id, searchable.of_output(call)) for call in calls)


def index_rows(rows: Iterable[object]) -> None:
    """For rows that arrive finished, as in an import. Other kinds of row are passed over."""
    _store(
        (row.session_id, _all_words_of(row)) for row in rows if isinstance(row, Turn | Note | Part)
    )


def entries_of_new(
    session: Session, turns: Iterable[Turn], parts: Iterable[searchable.PartLike]
) -> list[dict[str, Any]]:
    """The fields of every entry of a session that is stored whole, for the caller to insert."""
    found = [word for turn in turns for word in _all_words_of(turn)]
    for part in parts:
        found += searchable.of_part(part) + searchable.of_output(part)
    texts = [" ".join(searchable.of_session(session)), *entry_texts(found)]
    return [
        {"session_id": session.pk, "is_title": at == 0, "text": text}
        for at, text in enumerate(texts)
    ]


def entry_texts(found: Iterable[str]) -> Iterator[str]:
    distinct = list(dict.fromkeys(found))
    for start in range(0, len(distinct), _WORDS_PER_ENTRY):
        yield " ".join(distinct[start : start + _WORDS_PER_ENTRY])


def matching(sessions: Sessions, query: str, wanted: int = 200) -> Sessions:
    """Keep the sessions that hold every word of `query`, each as the start of a word.

    Apply it after the other filters. It is quickest for the newest `wanted` of the result.
    """
    sought = sorted(words.to_find(query), key=len, reverse=True)[:MAX_QUERY_WORDS]
    if not sought:
        return sessions.none() if query.strip() else sessions
    scanned = _worth_scanning_for(sessions, sought, wanted)
    sessions = sessions.filter(*map(_holds, scanned))
    # As one distinct set, or PostgreSQL might test session by session in hope of an early end.
    if holders := [_looked_up(word).values("session") for word in sought if word not in scanned]:
        first, *others = holders
        found = first.intersection(*others) if others else first.distinct()
        sessions = sessions.filter(pk__in=found)
    return sessions


def _all_words_of(row: Turn | Note | Part) -> list[str]:
    if isinstance(row, Turn):
        return searchable.of_turn(row) + searchable.of_failure(row)
    if isinstance(row, Note):
        return searchable.of_note(row)
    return searchable.of_part(row) + searchable.of_output(row)


def _store(found: Iterable[tuple[UUID, list[str]]]) -> None:
    by_session: dict[UUID, list[str]] = defaultdict(list)
    for session_id, more in found:
        by_session[session_id] += more
    entries = [
        (session_id, False, text)
        for session_id, all_words in by_session.items()
        for text in entry_texts(all_words)
    ]
    sql.insert_values(SearchEntry, ("session_id", "is_title", "text"), entries)


def _worth_scanning_for(sessions: QuerySet[Session], sought: list[str], wanted: int) -> list[str]:
    """The index costs as much as a word has matches, and a scan as much as the sessions it reads.

    So a common word is scanned for where the page fills early, or few sessions are left to read.
    """
    if all(map(_is_common_lately, sought)):
        sample = wanted * _DENSE
        newest = sessions.order_by("-created_at", "-id").values("pk")[:sample]
        matches = Session.objects.filter(*map(_holds, sought), pk__in=newest)
        if matches.values("pk")[:wanted].count() == wanted or newest.count() < sample:
            return sought
    common = [word for word in sought if _is_common(word)] if len(sought) > 1 else []
    return common if len(common) < len(sought) else []


def _is_common_lately(word: str) -> bool:
    last = SearchEntry.objects.order_by("-pk").values_list("pk", flat=True).first() or 0
    # Both bounds are given so that neither database looks anywhere else.
    newest = _scanned(word).filter(pk__range=(last - _NEWEST_ENTRIES + 1, last))
    return newest.values("pk")[:_FEW].count() == _FEW


def _is_common(word: str) -> bool:
    if connection.vendor != "sqlite":
        return _looked_up(word).values("pk")[:_MANY].count() == _MANY
    # SQLite gathers all of a prefix's matches before it gives the first, but streams a word's.
    return any(_count_in_sqlite(asked) == _MANY for asked in (f'"{word}"', f'"{word}"*'))


def _count_in_sqlite(expression: str) -> int:
    first = "SELECT rowid FROM sessions_app_searchindex(%s) LIMIT %s"
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT count(*) FROM ({first})", [expression, _MANY])
        return int(cursor.fetchone()[0])


def _holds(word: str) -> Exists:
    return Exists(_scanned(word).filter(session=OuterRef("pk")))


def _scanned(word: str) -> QuerySet[SearchEntry]:
    return SearchEntry.objects.filter(Q(text__startswith=word) | Q(text__contains=f" {word}"))


def _looked_up(word: str) -> QuerySet[SearchEntry]:
    """A word holds no quote, backslash or other ASCII punctuation."""
    if connection.vendor == "sqlite":
        found = "SELECT rowid FROM sessions_app_searchindex(%s)"
        return SearchEntry.objects.filter(pk__in=RawSQL(found, [f'"{word}"*']))
    holds = "sessions_app_words(text) @@ %s::tsquery"
    return SearchEntry.objects.filter(RawSQL(holds, [f"'{word}':*"], BooleanField()))
