"""Splits a transcript into the stretches that each prompt caused."""

from msgspec import Struct

from sessions_app.mirrors.opencode.reading.transcript import Entry, Idle, Prompt, StoredReply, Text
from sessions_app.vocabulary import PartType, Purpose


class Stretch(Struct):
    # None where the file begins in the middle of a turn.
    prompt: Prompt | None
    replies: list[StoredReply] = []
    idle: Idle | None = None
    # What was stored between replies, by the key of the reply that it came before ("" for none).
    asides: dict[str, list[Text]] = {}

    @property
    def is_over(self) -> bool:
        last = self.replies[-1] if self.replies else None
        answered = last and last.finish == "stop" and last.purpose == Purpose.REPLY
        return bool(self.idle or (last and answered and not last.calls))


def stretches(entries: list[Entry]) -> list[Stretch]:
    found: list[Stretch] = []
    asides: list[Text] = []
    for entry in _distinct(entries):
        last = found[-1] if found else None
        match entry:
            case Prompt() if last and _only_nudges(entry, last):
                if not (last.replies and last.replies[-1].retry_at):
                    asides.append(Text(entry.key, PartType.OTHER, entry.text, "synthetic"))
            case Prompt():
                found.append(Stretch(entry))
            case StoredReply():
                if last is None or (last.idle and entry.purpose == Purpose.REPLY):
                    found.append(Stretch(None))
                found[-1].replies.append(entry)
                found[-1].asides[entry.key], asides = asides, []
            case Idle() if last:
                last.idle = last.idle or entry
            case Text():
                asides.append(entry)
    if found:
        found[-1].asides[""] = asides
    return found


def _only_nudges(prompt: Prompt, current: Stretch) -> bool:
    return prompt.synthetic and not prompt.after_restart and not current.is_over


def _distinct(entries: list[Entry]) -> list[Entry]:
    """A log may hold a message several times as it grew. Its last form takes its first place."""
    latest: dict[object, Entry] = {}
    for entry in entries:
        latest[type(entry), entry.created if isinstance(entry, Idle) else entry.key] = entry
    return list(latest.values())
