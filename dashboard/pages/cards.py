"""What a tool call's card says, worked out from its view."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, assert_never

from django.utils.safestring import SafeString

from dashboard.pages import diffs, markup
from sessions_app import grants, sentences, tools
from sessions_app.models.part import NOT_RECORDED
from sessions_app.text import storable
from sessions_app.timeline import AttemptView, TextView, ToolView
from sessions_app.timeline.activity import Activity, Look
from sessions_app.timeline.wording import after_colon, counted
from sessions_app.vocabulary import Effect, ToolState

OUTPUT_LINES = 8
DIFF_LINES = 30
SUBJECT_CHARACTERS = 200
SUBJECT_LINES = 6
CHARACTERS_PER_LINE = 200
# An attempt is rendered again at each change, so a huge one shows only its two ends.
FIRST_PARTS, LAST_PARTS = 180, 20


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
        return self.call.effect == Effect.DELEGATES

    @property
    def is_asking(self) -> bool:
        return self.call.state == ToolState.AWAITING_APPROVAL

    @property
    def is_question(self) -> bool:
        return self.call.effect == Effect.ASKS and bool(self.call.input)

    @cached_property
    def subject(self) -> str:
        return markup.revealed(tools.subject(self.call.name, self.call.input))

    @property
    def activity(self) -> Activity:
        summary = self.call.summary
        match state := ToolState(self.call.state):
            case ToolState.PENDING:
                return Activity(Look.QUEUED, "Not started")
            case ToolState.AWAITING_APPROVAL:
                return Activity(Look.APPROVAL, "Waiting for approval")
            case ToolState.AWAITING_ANSWER:
                return Activity(Look.APPROVAL, "Waiting for an answer")
            case ToolState.RUNNING:
                return self._while_running()
            case ToolState.COMPLETED:
                done = "Result delivered" if self.is_task else "Done"
                return Activity(Look.COMPLETED, summary or done)
            case ToolState.FAILED:
                return Activity(Look.FAILED, f"Failed: {summary}" if summary else "Failed")
            case ToolState.NOT_RUN:
                return Activity(Look.NOT_RUN, f"Not run: {summary}")
            case ToolState.INTERRUPTED:
                if summary == sentences.MAY_NOT_HAVE_STARTED:
                    return Activity(Look.INTERRUPTED, f"Outcome unknown: {summary}")
                aside = f" ({summary})" if summary else ""
                words = "Started, outcome unknown"
                if self._head_says_what_changed:
                    words = f"Cut off, {self._what_changed}"
                return Activity(Look.INTERRUPTED, words + aside)
            case ToolState.DROPPED:
                return Activity(Look.DROPPED, f"Subagent dropped: {after_colon(summary)}")
            case _:
                assert_never(state)

    def _while_running(self) -> Activity:
        if self.call.child_id:
            return Activity(Look.SUBAGENT, "Delegated")
        if not self.live:
            return Activity(Look.UNRESPONSIVE, "Started, no word since")
        return Activity(Look.WORKING, "Running", since=self.call.started_at)

    @property
    def only_read(self) -> str:
        """For a call that a run of reads may fold away: whether it is of a file or a search."""
        call = self.call
        if call.effect != Effect.READS or call.state != ToolState.COMPLETED or not call.input:
            return ""
        if "pattern" in call.input:
            return "search"
        return "file" if any("path" in name.lower() for name in call.input) else ""

    @property
    def follows_files(self) -> bool:
        """It could change files, began, and has ended."""
        call = self.call
        return call.effect == Effect.CHANGES and bool(call.started_at and call.ended_at)

    @property
    def files_remark(self) -> str:
        """For the head. Empty where its state or its diff says it."""
        if not self.follows_files or self._head_says_what_changed or self.diff_is_all:
            return ""
        return "changes unknown" if self.call.changes is None else self._what_changed

    @property
    def _head_says_what_changed(self) -> bool:
        """For another program's tool, files are the least of what a cut call may have done."""
        is_cut = self.call.state == ToolState.INTERRUPTED
        return is_cut and self.call.changes is not None and not self.is_foreign

    @property
    def is_foreign(self) -> bool:
        """Which of its arguments matter is not known, so its subject cannot stand for them."""
        return self.call.name not in tools.REGISTRY

    @property
    def _what_changed(self) -> str:
        if not self.call.files_changed:
            return "changed no files"
        files = counted(self.call.files_changed, "file")
        return f"{files} changed while this ran" if self.call.alongside else f"changed {files}"

    @property
    def diff_is_all(self) -> bool:
        is_done = self.call.state == ToolState.COMPLETED
        return bool(self.diff) and is_done and (self.call.files_changed or 0) <= 1

    @property
    def why_unknown(self) -> str:
        """Left out where it would stand on every card, as in a session from before snapshots."""
        why = self.call.changes_unknown or ""
        return why if self.follows_files and why != NOT_RECORDED else ""

    @property
    def can_revert(self) -> bool:
        return self.follows_files and bool(self.call.changes) and not self.call.reverted_by

    @property
    def streams(self) -> bool:
        return self.call.state == ToolState.RUNNING and not self.call.child_id

    @cached_property
    def output(self) -> Excerpt | None:
        text = markup.as_on_a_terminal(self.call.output or "")
        diff_says_it = self.call.diff and self.call.state == ToolState.COMPLETED
        if self.call.child_id or self.is_question or diff_says_it or not text.strip():
            return None
        shown = Excerpt.of(text, OUTPUT_LINES, from_end=self._prints_a_log)
        is_cut = shown.is_cut or not self.call.output_is_whole
        return Excerpt(shown.text, self.call.output_lines or shown.lines, is_cut)

    @property
    def _prints_a_log(self) -> bool:
        """Another agent's tool that may change something is taken for a command."""
        if self.call.name in tools.REGISTRY:
            return tools.is_command(self.call.name)
        return self.call.effect == Effect.CHANGES

    @property
    def shows_output(self) -> bool:
        """What a file or a search returned is for the model; a reader opens it if curious."""
        return self._prints_a_log or self.call.state != ToolState.COMPLETED

    @cached_property
    def diff(self) -> Excerpt | None:
        lines = markup.without_file_names(self.call.diff or "")
        return Excerpt.of(lines, DIFF_LINES) if lines else None

    @cached_property
    def numbered_diff(self) -> SafeString | None:
        """Only of a change that is on record as one file's. Another tool's diff may be anything."""
        if not (self.diff and self.diff_is_all and self.call.changes):
            return None
        return diffs.as_html(diffs.excerpt(self.diff.text), takes_comments=False)

    @cached_property
    def proposal(self) -> Excerpt | None:
        """The change that waits for approval, as a diff. None of it is left out."""
        text = proposed_change(self.call) if self.is_asking else ""
        return Excerpt(text, text.rstrip("\n").count("\n") + 1, is_cut=False) if text else None

    @cached_property
    def proposed_lines(self) -> dict[str, int]:
        """How many it adds and removes, since the removals may lie below what is in view."""
        patch = markup.without_file_names(self.proposal.text if self.proposal else "")
        if patch.startswith("\\"):
            return {}  # It was cut, and its first line says by how much.
        signs = Counter(line[:1] for line in patch.split("\n"))
        return {"added": signs["+"], "removed": signs["-"]}

    @property
    def hides_input(self) -> bool:
        """Whether there is more to the arguments than the card's head has room for."""
        is_long = (
            len(self.subject) > SUBJECT_CHARACTERS or self.subject.count("\n") >= SUBJECT_LINES
        )
        is_shown = self.is_asking or self.is_question
        return bool(self.call.input) and not is_shown and (is_long or not self.subject)

    @property
    def explains(self) -> bool:
        """Whether the model was told something other than the output that the card shows."""
        withheld = self.call.state in (ToolState.NOT_RUN, ToolState.INTERRUPTED)
        return bool(self.call.told) and (self.is_task or (withheld and bool(self.call.input)))

    @cached_property
    def prefix(self) -> str:
        """Empty where no standing approval could cover the command."""
        return storable(grants.suggested_prefix(self.call))


class Parts(NamedTuple):
    shown: list[TextView | ToolView]
    on_request: list[TextView | ToolView]


def parts_of(attempt: AttemptView) -> Parts:
    """A call that has started, or that asks, is always shown."""
    parts = Parts([], [])
    middle = range(FIRST_PARTS, len(attempt.parts) - LAST_PARTS)
    for index, part in enumerate(attempt.parts):
        matters = isinstance(part, ToolView) and (
            part.started_at is not None or part.state == ToolState.AWAITING_APPROVAL
        )
        (parts.on_request if index in middle and not matters else parts.shown).append(part)
    return parts


def proposed_change(call: ToolView) -> str:
    """From the arguments where no diff is stored: the call began to wait before an upgrade."""
    if call.diff:
        return markup.revealed(call.diff.replace("\r\n", "\n"))
    given = call.input or {}
    removed, added = given.get("old") or "", given.get("new") or given.get("content") or ""
    lines = [
        *(f"-{line}" for line in str(removed).splitlines()),
        *(f"+{line}" for line in str(added).splitlines()),
    ]
    return markup.revealed(storable("\n".join(lines)))
