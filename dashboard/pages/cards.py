"""What a tool call's card says, worked out from its view."""

import json
from dataclasses import dataclass
from functools import cached_property

from dashboard.pages import markup
from sessions_app import grants
from sessions_app.models import Part
from sessions_app.text import storable
from sessions_app.timeline import ToolView
from sessions_app.timeline.activity import Activity, Look
from sessions_app.timeline.wording import after_colon, counted, subject_of
from sessions_app.vocabulary import TASK_TOOL, ToolState

OUTPUT_LINES = 8
DIFF_LINES = 30
SUBJECT_CHARACTERS = 200
SUBJECT_LINES = 6
CHARACTERS_PER_LINE = 200
_COMMAND_TOOLS = ("shell", "bash")


@dataclass
class Excerpt:
    """As much of a text as a card shows at once. The whole of it loads on request."""

    text: str
    lines: int
    is_cut: bool

    @classmethod
    def of(cls, text: str, limit: int, from_end: bool = False) -> "Excerpt":
        lines, size = text.rstrip("\n").split("\n"), limit * CHARACTERS_PER_LINE
        kept = "\n".join(lines[-limit:] if from_end else lines[:limit])
        shown = kept[-size:] if from_end else kept[:size]
        return cls(shown, len(lines), len(lines) > limit or len(kept) > size)

    @property
    def size(self) -> str:
        return counted(self.lines, "line")


@dataclass
class Card:
    call: ToolView
    # Whether its turn is running under a lease that holds.
    live: bool = False

    @property
    def is_task(self) -> bool:
        return self.call.name == TASK_TOOL

    @property
    def is_asking(self) -> bool:
        return self.call.state == ToolState.AWAITING_APPROVAL

    @cached_property
    def subject(self) -> str:
        return markup.revealed(subject_of(self.call.input))

    @property
    def activity(self) -> Activity:
        call, summary = self.call, self.call.summary
        if call.state == ToolState.RUNNING:
            if call.child_id:
                return Activity(Look.SUBAGENT, "Delegated")
            if not self.live:
                return Activity(Look.UNRESPONSIVE, "Started, no word since")
            return Activity(Look.WORKING, "Running", since=call.started_at)
        aside = f" ({summary})" if summary else ""
        states: dict[str, tuple[Look, str]] = {
            ToolState.PENDING: (Look.QUEUED, "Not started"),
            ToolState.AWAITING_APPROVAL: (Look.APPROVAL, "Waiting for approval"),
            ToolState.COMPLETED: (
                Look.COMPLETED,
                summary or ("Result delivered" if self.is_task else "Done"),
            ),
            ToolState.FAILED: (Look.FAILED, f"Failed: {summary}" if summary else "Failed"),
            ToolState.NOT_RUN: (Look.NOT_RUN, f"Not run: {summary}"),
            ToolState.INTERRUPTED: (Look.INTERRUPTED, f"Started, outcome unknown{aside}"),
            ToolState.DROPPED: (Look.DROPPED, f"Subagent dropped: {after_colon(summary)}"),
        }
        return Activity(*states[call.state])

    @property
    def streams(self) -> bool:
        return self.call.state == ToolState.RUNNING and not self.call.child_id

    @cached_property
    def output(self) -> Excerpt | None:
        text = markup.without_terminal_codes(self.call.output or "")
        if self.call.child_id or self.call.diff or not text.strip():
            return None
        return Excerpt.of(text, OUTPUT_LINES, from_end=self.call.name in _COMMAND_TOOLS)

    @property
    def shows_output(self) -> bool:
        """What a file or a search returned is for the model; a reader opens it if curious."""
        return self.call.name in _COMMAND_TOOLS or self.call.state != ToolState.COMPLETED

    @cached_property
    def diff(self) -> Excerpt | None:
        return Excerpt.of(self.call.diff, DIFF_LINES) if self.call.diff else None

    @cached_property
    def proposal(self) -> Excerpt | None:
        """The change that waits for approval, as a diff. None of it is left out."""
        text = proposed_change(self.call) if self.is_asking else ""
        return Excerpt(text, text.rstrip("\n").count("\n") + 1, is_cut=False) if text else None

    @property
    def hides_input(self) -> bool:
        """Whether there is more to the arguments than the card's head has room for."""
        is_long = (
            len(self.subject) > SUBJECT_CHARACTERS or self.subject.count("\n") >= SUBJECT_LINES
        )
        return bool(self.call.input) and not self.is_asking and (is_long or not self.subject)

    @property
    def explains(self) -> bool:
        """Whether the model was told something other than the output that the card shows."""
        withheld = self.call.state in (ToolState.NOT_RUN, ToolState.INTERRUPTED)
        return bool(self.call.told) and (self.is_task or (withheld and bool(self.call.input)))

    @cached_property
    def prefix(self) -> str:
        """Empty where no standing approval could cover the command."""
        stored = Part(name=self.call.name, arguments=json.dumps(self.call.input))
        return storable(grants.suggested_prefix(stored))


def proposed_change(call: ToolView) -> str:
    """From the arguments where no diff is stored, as in a mirror."""
    if call.diff:
        return markup.revealed(call.diff.replace("\r\n", "\n"))
    given = call.input or {}
    # The longer names are opencode's.
    removed = given.get("old") or given.get("oldString") or ""
    added = given.get("new") or given.get("newString") or given.get("content") or ""
    lines = [
        *(f"-{line}" for line in str(removed).splitlines()),
        *(f"+{line}" for line in str(added).splitlines()),
    ]
    return markup.revealed(storable("\n".join(lines)))
