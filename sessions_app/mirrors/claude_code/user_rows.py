"""Reads `user` rows. Few of them are prompts: most are results, or Claude Code's own notes."""

from sessions_app.mirrors import prompts
from sessions_app.mirrors.claude_code import calls, failures
from sessions_app.mirrors.claude_code.conversation import Conversation
from sessions_app.mirrors.claude_code.rows import string, table, tagged, text_of
from sessions_app.mirrors.transcripts.reading import Row
from sessions_app.mirrors.transcripts.story import Stretch, Text
from sessions_app.vocabulary import Finish, PartType, Purpose, Trigger

_INTERRUPTIONS = ("[Request interrupted by user]", "[Request interrupted by user for tool use]")
_COMMANDS = ("<command-name>", "<command-message>")
_LOCAL_OUTPUT = ("<local-command-stdout>", "<local-command-stderr>")
_CONTEXT = ("<system-reminder>", "<ide_opened_file>", "<ide_selection>")
_SHELL_OUTPUT = ("<bash-stdout>", "<bash-stderr>")


def read(talk: Conversation, row: Row, key: str, at: int, session: str) -> None:
    content = row["message"]["content"]
    blocks = content if isinstance(content, list) else []
    if results := [block for block in blocks if block["type"] == "tool_result"]:
        for block in results:
            call = talk.calls[block["tool_use_id"]]
            if not call.state:
                calls.settle(call, block, row, at, session)
        return
    typed = [block for block in blocks if not string(block, "text").startswith(_CONTEXT)]
    text = text_of(typed or content)
    if row.get("isCompactSummary"):
        _read_summary(talk, text, key, at)
    elif string(table(row, "origin"), "kind") == "coordinator":
        was_cut = bool(talk.stretches) and _was_cut(talk.stretches[-1])
        trigger = Trigger.RESUME if was_cut else Trigger.PROMPT
        talk.begin(Stretch(key=key, prompt=text, trigger=trigger, created_at=at))
    elif row.get("isMeta"):
        _read_note(talk, row, text, key, at)
    elif text in _INTERRUPTIONS:
        talk.place_requests(before=at + 1)
        talk.end(at, failures.STOPPED)
    else:
        _read_prompt(talk, text, key, at)


def notification(talk: Conversation, text: str) -> str:
    """What a subagent or a command in the background had to report."""
    # What follows is a model's text, which must not pass for these tags.
    head = text.partition("<result>")[0]
    if call := talk.calls.get(tagged(head, "tool-use-id")):
        calls.hear_from_background(call, tagged(head, "status"), tagged(head, "summary"))
    return "\n\n".join(filter(None, [tagged(head, "summary"), tagged(text, "result")])) or text


def _was_cut(stretch: Stretch) -> bool:
    return stretch.ended_at is None or stretch.failure is not None


def _read_prompt(talk: Conversation, text: str, key: str, at: int) -> None:
    stretch = Stretch(key=key, prompt=text, trigger=prompts.trigger_of(text, False), created_at=at)
    if text.startswith(_LOCAL_OUTPUT):
        talk.command = None
    elif text.startswith(_COMMANDS):
        stretch.prompt = f"{tagged(text, 'command-name')} {tagged(text, 'command-args')}".strip()
        talk.command = stretch
    elif text.startswith("<bash-input>"):
        stretch.prompt, talk.command = f"! {tagged(text, 'bash-input')}", stretch
    elif text.startswith("<task-notification>"):
        stretch.prompt = notification(talk, text)
        if stretch.prompt.startswith("Agent "):
            stretch.trigger = Trigger.SUBAGENT_RESULT
        else:
            stretch.prompt = f"[Claude Code] {stretch.prompt}"
        # One that comes as the process leaves gets no reply, and is no turn that was cut.
        talk.command = stretch
    elif not text.startswith(_SHELL_OUTPUT):
        talk.begin(stretch)


def _read_note(talk: Conversation, row: Row, text: str, key: str, at: int) -> None:
    """With these, Claude Code has the model go on after a reply that it found wanting."""
    if text.startswith("Your response above was cut off"):
        talk.fail(key, at, failures.CUT, was_cut=True)
    elif text.startswith("Output token limit hit"):
        talk.place_requests(before=at + 1)
        if last := talk.last_reply:
            last.finish = last.finish or Finish.LENGTH
    elif not (row.get("ownNote") or text.startswith("Stop hook feedback")):
        return
    talk.go_on()


def _read_summary(talk: Conversation, text: str, key: str, at: int) -> None:
    reply = talk.last_reply
    if reply is None or reply.purpose != Purpose.COMPACTION or reply.parts:
        reply = talk.compact(key, at, is_asked_for=False)
    summary = text.partition("\nSummary:\n")[2].partition("\n\nIf you need specific details")[0]
    reply.parts.append(Text(PartType.TEXT, summary or text))
