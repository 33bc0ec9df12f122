"""What each field of an answer means. A test fails for a field that is not explained here."""

from collections.abc import Iterable

from sessions_app import attention
from sessions_app.models.session import STATUSES
from sessions_app.options import OPTIONS
from sessions_app.vocabulary import (
    AttemptState,
    ErrorKind,
    Finish,
    NotRun,
    ToolState,
    Trigger,
    TurnState,
    WaitingFor,
)


def _any_of(words: Iterable[str]) -> str:
    *others, last = words
    return f"{', '.join(others)} or {last}"


_USAGE = "Tokens by kind: input, cache_read, cache_write, output, and the reasoning within output."

# For a field that means the same wherever it appears.
_EVERYWHERE = {
    "id": "The session's id.",
    "model": "provider/name",
    "created_by": "Who made it. Empty if no person did.",
    "created_at": "When it was made.",
    "started_at": "When it began to run.",
    "ended_at": "When it settled. Null while it is open.",
    "error": "Why it did not complete.",
    "inherited": "It is a fork's copy of what an earlier session did, and is not billed again.",
    "estimated_usd": "An estimate of what cut requests cost beyond cost_usd. Budgets count it.",
    "waiting_for": f"While the turn waits: {_any_of(WaitingFor)}.",
}

_SESSION = {
    **{name: option.about.description for name, option in OPTIONS.items()},
    "parent_id": "The session that started this subagent. Null for a root.",
    "root_id": "The top of its tree. A root names itself.",
    "title": "By default, the start of its first prompt.",
    "source": "native if Turnwatch runs it, or else the tool that it was copied from.",
    "watch": "The name of the watched server that it comes from.",
    "workspace": "The folder where its tools work.",
    "repository": "The folder that was given. An isolated session works in a clone of it.",
    "forked_from": "The session that it is a fork of.",
    "review": "On the root of an isolated tree: open, kept or discarded.",
    "kept_branch": "The branch that Keep made in the repository.",
    "kept_commit": "That branch's commit, as Keep left it.",
    "merged_into": "The branch that Keep merged it into, if any.",
    "reviewed_by": "Who kept or discarded its work.",
    "reviewed_at": "When they did.",
    "check_state": "On a root: passed, failed, or stale once the files have changed since.",
    "files_changed": "On a root: how many files the tree has changed. Null if that is unknown.",
    "lines_added": "In those files. Null if that is unknown.",
    "lines_removed": "In those files. Null if that is unknown.",
    "variant": "The provider's variant that it asks for.",
    "approvals": "ask: calls that change something wait for a person. auto: they run.",
    "on_interrupt": "Who resumes a cut turn. ask: a person. resume: Turnwatch.",
    "on_subagent_drop": "report: the parent is told of a drop. wait: it waits for a person.",
    "budget_usd": "The limit for the whole tree, in US dollars.",
    "status": (
        f"{_any_of(STATUSES)}. It is the current turn's state, idle before the first turn, and "
        "unresponsive once a running turn's lease has run out."
    ),
    "error": "Why its current turn did not complete.",
    "attention": (
        f"Why it needs a person: any of {_any_of(attention.REASONS)}. "
        "A descendant's approval or drop shows on every ancestor."
    ),
    "dropped": "It is a subagent that gave no result, and nobody has restarted or dismissed it.",
    "usage": f"{_USAGE} Its descendants' are included.",
    "cost_usd": "What is known of its cost and its descendants'. Null if nothing is.",
    "unpriced_attempts": "Requests whose cost is missing from cost_usd, in whole or in part.",
    "warnings": "Sentences on what its budget cannot limit.",
    "last_event_id": "Send it as Last-Event-ID to follow on from this answer.",
    "updated_at": "The last change to it or to a descendant.",
}

_BY_SHAPE: dict[str, dict[str, str]] = {
    "SessionView": _SESSION,
    "SessionDetail": {
        **_SESSION,
        "turns": "Oldest first, and then those in the queue.",
        "waiting_notes": "Notes that no request has carried yet.",
        "earlier": "With limit: pass it as before to read on. Null once the start is included.",
    },
    "SessionPage": {
        "items": "Newest first.",
        "next": "Pass it as cursor for the next page. Null on the last.",
    },
    "TurnView": {
        "id": "The turn's id.",
        "position": "Its place in the session, on one scale with attempts. Null in the queue.",
        "trigger": f"What caused it: {_any_of(Trigger)}.",
        "prompt": "What was asked.",
        "state": (
            f"{_any_of(TurnState)}. interrupted: the provider's stream broke. "
            "aborted: our own process went away. cancelled: a person stopped it."
        ),
        "retry_at": "When the next attempt is due, while it waits to retry.",
        "live": "It is running under a lease that has not run out.",
        "unresponsive": "Its lease has run out, and no sweeper has settled it yet.",
        "stalled": "It is alive, but has made no progress for stalled_seconds.",
        "held": "It is queued behind a turn that did not complete, until a person acts.",
        "resumes": "The cut turn that it takes up.",
        "resumed_by": "The turn that took it up.",
        "automatic": "It is a resume that on_interrupt made.",
        "dismissed": "A person took it off the list of what needs attention.",
        "failed_calls": "How many of its calls ran and failed, also among attempts left out.",
        "stopped_by": "Who stopped it.",
        "attempts": "Its requests to the provider, in order.",
    },
    "AttemptView": {
        "id": "The attempt's id.",
        "position": "Its place in the session, on one scale with turns.",
        "step": "Which reply of its turn it asked for, from 1.",
        "number": "Which try at that step it was, from 1.",
        "purpose": (
            "reply; compaction for a summary of the history; or prepare, setup or check for a step "
            "of Turnwatch's own, which holds one call, asks no model and has step 0."
        ),
        "fallback_for": "The model that was asked for, if this attempt went to a fallback.",
        "state": f"{_any_of(AttemptState)}.",
        "superseded": "It did not complete, and a later attempt or a resume took its place.",
        "retried": "It did not complete, and its own turn asked again.",
        "finish": f"How the reply ended: {_any_of(Finish)}.",
        "raw_finish": "The provider's own word for that.",
        "finish_detail": "The provider's reason for a block.",
        "usage": f"{_USAGE} Null if none was reported.",
        "cost_usd": "What is known of its cost. Null is unknown, not zero.",
        "fallbacks": "What was tried another way to get this reply, such as another transport.",
        "findings": "Sentences on what was amiss in the reply, or was put right.",
        "notes": "The notes that this request was the first to carry.",
        "parts": "What the model wrote, in order.",
    },
    "TextView": {
        "id": "The part's id.",
        "type": "text, reasoning, refusal, or other for something that only another tool has.",
        "text": "All of it, or as much as is stored while it is open.",
        "name": "For the type other: what its source calls it.",
        "open": "It is still being written.",
    },
    "ToolView": {
        "id": "The part's id, which the routes under /tool-calls take.",
        "type": "Always tool.",
        "name": "The tool that was called.",
        "state": (
            f"{_any_of(ToolState)}. not_run: it never started, and had no effect. "
            "interrupted: it was cut off, and its effect is unknown. "
            "dropped: its subagent gave no result."
        ),
        "reason": f"Why it did not complete. For not_run: {_any_of(NotRun)}.",
        "summary": "Its result in a few words, such as exit 2, or why it was not run.",
        "input": "Its arguments. Null unless they were whole and valid.",
        "input_bytes": "The size of the arguments that arrived.",
        "output": "What it printed or returned, shortened if long. Null if it never started.",
        "told": "Exactly what the model was given as the result. Null if it is given none.",
        "diff": "The change to a file, as a unified diff.",
        "changes": "The files that it changed. Null if that is unknown.",
        "blocked_hosts": "The hosts that the sandbox refused to reach for it.",
        "changes_unknown": "Why changes is null, once the call has ended.",
        "files_changed": "How many files it changed, of which changes lists the first 1,000.",
        "alongside": "What else was at work in the folder, and may have made some changes.",
        "changed_before": "The first files that had changed outside any call when it began.",
        "reverted_by": "Who took its changes back.",
        "reverted_at": "When they were taken back.",
        "exit_code": "A command's exit status.",
        "answered_by": "Who approved or denied it.",
        "effect": "reads, changes, delegates or asks. What is not known counts as changing.",
        "output_lines": "How many lines it printed in all.",
        "output_is_whole": "If it is false, /tool-calls/{id}/output has more than output does.",
        "output_has_gap": "It printed more than is kept, so even that route lacks the middle.",
        "denial_reason": "What the person who denied it wrote.",
        "child_id": "The subagent that it started or continued.",
    },
    "NoteView": {"id": "The note's id.", "text": "What the person wrote."},
    "ErrorView": {
        "kind": f"{_any_of(ErrorKind)}.",
        "message": "One plain sentence of ours.",
        "quote": "The provider's own sentence, if it gave one.",
    },
    "ResumePreview": {
        "turn_id": "The cut turn. Send it with the resume, so that no later turn is resumed.",
        "kept": "A sentence on the work that stays.",
        "asked_again": "A sentence on what the model is asked again.",
        "in_doubt": "The calls whose outcome is unknown. They are not run again.",
        "result_goes_to": "A sentence on who gets the result.",
        "held_prompts": "How many prompts wait behind the cut turn.",
        "budget_spent": "The budget must be raised first.",
        "awaited_subagents": "How many restarted subagents it waits for, so that it answers once.",
        "cut_calls": "The calls in doubt, with what each is known to have changed.",
        "changed": "A sentence on the files that it and its subagents have changed so far.",
    },
    "CutCall": {
        "call": "Its tool and subject.",
        "changed": "A phrase such as `changed 2 files: a, b`. Empty where that is unknown.",
        "runs_again": "True for prepare, setup and the check. A model's call never runs again.",
        "may_not_have_started": "True where another tool does not store whether the call began.",
    },
    "ChangeView": {
        "path": "From the top of the clone, or else of the workspace.",
        "status": "added, modified or deleted.",
        "added": "Lines. Null for a binary or very large file.",
        "removed": "The same, for lines that are gone.",
    },
    "Changes": {
        "files": "The files that differ from the tree's start.",
        "unknown": "Why that list may not be the whole truth. Null if it is.",
    },
    "KeptBranch": {"branch": "In the repository that was given.", "commit": "As Keep left it."},
    "KeepPreview": {
        "repository": "The folder that was given.",
        "shown": "Send it with Keep or Discard, which is refused if the session has changed since.",
        "branch": "The branch that Keep makes.",
        "base_branch": "The branch that a merge goes into. Empty for a detached HEAD.",
        "commits": "How many commits the agent made.",
        "has_rest": "One more is made, for what it did not commit.",
        "left_out": "What copy brought in. It is never kept.",
        "remarks": "Sentences on where the branch differs from what Changes shows.",
        "cannot_keep": "Why Keep would be refused. Empty if it would not.",
        "cannot_merge": "The same, with merge.",
        "in_the_way": "The files that conflict, or that have uncommitted work.",
    },
    "ResumeCandidate": {"preview": "What resuming it with the others would do."},
    "DismissCandidate": {"preview": "What dismissing it could do."},
    "DismissPreview": {
        "shown": "Send it with the dismissal, which is refused if any of this has changed.",
        "is_flagged": "The session itself is on the list, and not only for its descendants.",
        "dropped_subagents": "The descendants that go too, unless subagents is false.",
        "held": "The prompts and late results that start, unless run_held is false.",
        "waiting_parents": "The parents that wait for this decision, and go on after it.",
    },
    "NamedSession": {"title": "Its title."},
    "HeldTurn": {
        "id": "The turn's id.",
        "session_id": "The session that holds it.",
        "trigger": "prompt or subagent_result.",
        "prompt": "Its first 200 characters.",
    },
    "SetResults": {"results": "One for each session that was named, in that order."},
    "SetResult": {
        "done": "Whether it was acted on.",
        "status": "200, or the status with which it was refused.",
        "detail": "Why it was refused.",
        "turn_id": "The turn that a resume made.",
    },
    **{name: {} for name in ("Member", "MemberToResume", "MemberToDismiss")},
    "Grant": {
        "kind": "What it approves.",
        "prefix": "The first words of the commands that it approves, or the tool's name.",
    },
    "Error": {"detail": "One sentence that names the cause."},
}


def meaning(shape: str, field: str) -> str:
    """Empty for a shape that is not listed, such as a body that describes its own fields."""
    if shape not in _BY_SHAPE:
        return ""
    return _BY_SHAPE[shape].get(field) or _EVERYWHERE.get(field, "")
