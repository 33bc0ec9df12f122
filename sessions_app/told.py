"""What a model is told about its calls and its subagents. Pages show these same words."""

from itertools import takewhile

from sessions_app import sentences
from sessions_app.files import reading
from sessions_app.files.values import listed
from sessions_app.models import Attempt, Part, Session, Turn
from sessions_app.text import clip_middle
from sessions_app.tools.context import count
from sessions_app.tools.output import how_to_read
from sessions_app.vocabulary import Ending, Finish, NotRun, PartType, Purpose, ToolState

MAX_RESULT_CHARACTERS = 60_000
_PAUSES = (Ending.CONTINUE, Ending.CONTEXT_FULL)
_SPOKEN = [PartType.TEXT, PartType.REFUSAL]


def call_result(call: Part) -> str:
    if call.state == ToolState.NOT_RUN:
        return f"Not run: {why_not_run(call)}. It had no effect. {call.explanation}".strip()
    if call.may_not_have_started:
        return "Whether this call started is unknown, and so is its outcome."
    if call.state == ToolState.INTERRUPTED:
        warning = f"{_what_is_known(call)} It was not run again: check before you repeat it."
        if call.summary:
            warning += f" The cause: {call.summary}."
        if call.output_bytes:
            warning += "\n" + how_to_read(call.path, call.output_lines)
        return f"{warning}\nOutput so far:\n{call.output}" if call.output else warning
    return call.output or "(no output)"


def _what_is_known(call: Part) -> str:
    files = call.call_files
    if files.changes is None:
        return (
            "This call started and was interrupted, so its outcome is unknown. It may have taken "
            "effect in whole or in part."
        )
    names = listed([f"{each.path} ({each.status})" for each in files.changes], files.count, 50)
    what = f"{count(files.count, 'file')}: {names}" if files.count else "no files"
    if files.alongside:
        others = ", ".join(map(str, files.alongside))
        known = f"This call was cut off. It, or else {others}, changed {what}."
    else:
        known = f"This call was cut off, and changed {what}."
    return (
        f"{known} It was interrupted before its end, so the rest of its outcome is unknown, as is "
        "any effect on ignored files or outside the workspace."
    )


def why_not_run(call: Part) -> str:
    return call.summary or sentences.NOT_RUN[NotRun(call.reason)]


def subagent_result(child: Session, turn: Turn) -> str:
    last, *earlier = turn.attempts.filter(purpose=Purpose.REPLY, state="completed").order_by(
        "-position"
    )
    paused = takewhile(_begins_an_answer, earlier)
    remark = {Finish.LENGTH: ", but its answer was cut short", Finish.REFUSAL: " with a refusal"}
    ending = remark.get(Finish(last.finish or Finish.STOP), "")
    return f'Subagent {child.pk} ("{child.title}") finished{ending}:\n\n{_text_of(last, *paused)}'


def _begins_an_answer(reply: Attempt) -> bool:
    """An answer spans several replies if the provider paused it, or a note came as it ended."""
    is_paused = reply.ending in _PAUSES and reply.finish != Finish.TOOL_CALLS
    return is_paused or reply.finish == Finish.STOP


def subagent_drop(
    child: Session, cause: str, has_begun: bool = True, with_files: bool = True
) -> str:
    """What the caller rules out is not asked of the database: a Stop may drop thousands."""
    spoken = Part.objects.filter(session=child, type__in=_SPOKEN, attempt__purpose=Purpose.REPLY)
    spoken = spoken.exclude(text="").select_related("attempt").order_by("attempt__position")
    last = spoken.last() if has_begun else None
    paths, doubt = reading.changed_by(child) if has_begun and with_files else ([], "")
    changed = f"Its finished calls had changed: {listed(paths, most=50)}.{doubt}"
    return "\n".join(
        [
            f'Subagent {child.pk} ("{child.title}") did not finish. {cause}',
            f"Its last text: {_text_of(last.attempt)}" if last else "It had written no text.",
            *([changed] if paths else []),
            f'Its work so far is kept. To continue it, call task with resume: "{child.pk}".',
        ]
    )


def drop_cause(turn: Turn) -> str:
    return turn.error_message or "It ended without a final answer."


def _text_of(*attempts: Attempt) -> str:
    parts = Part.objects.filter(attempt__in=attempts, type__in=_SPOKEN)
    texts = parts.order_by("attempt__position", "index").values_list("text", flat=True)
    return clip_middle("\n".join(texts), MAX_RESULT_CHARACTERS)
