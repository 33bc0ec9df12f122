"""What the lab plays to the real Claude Code for a recording. See `record_claude_code.py`."""

import psutil

from tests.support.waiting import wait_until
from workers.lab import (
    call,
    close,
    error_event,
    http_error,
    raw,
    raw_reply,
    reasoning,
    reply,
    reset,
)

PROMPT, CHILD = "Add a line to the log.", "Look at the log."
DONE = reply("All done.")
APPEND = call("Bash", command="echo x >> log")
WORK = reply(reasoning("A plan."), "I will add the line.", APPEND)
_LONG = reply(call("Bash", command="echo x >> log; sleep 50"))
_GARBLED = b"event: content_block_delta\ndata: {oops\n\n"


def plain(*answers, **options):
    def case(claude, lab):
        lab.script(PROMPT, *answers)
        return claude.start(PROMPT, **options).wait()

    return case


def broken(fault):
    """A reply that reaches every point."""
    return reply(*WORK.parts, fault=fault)


def killed(first, program):
    def case(claude, lab):
        lab.script(PROMPT, first)
        return _kill_in(program, claude, claude.start(PROMPT))

    return case


def _in_a_terminal(claude, lab, first, *options):
    lab.script("", reply("A title"))
    lab.script(PROMPT, first, DONE, summary=reply("A title"))
    return claude.terminal(*options, "--", PROMPT)


def denied_first_of_three(claude, lab):
    three = reply(APPEND, call("Bash", command="make"), call("Read", file_path="notes"))
    terminal = _in_a_terminal(claude, lab, three)
    terminal.wait_for("proceed?")
    claude.wait_for('"type":"tool_use"', 3)
    terminal.press("\x1b")
    claude.wait_for("[Request interrupted")


def sent_to_the_background(claude, lab):
    terminal = _in_a_terminal(claude, lab, _LONG, "--allowedTools", "Bash")
    wait_until((claude.workspace / "log").exists, "the command")
    terminal.say("/background")
    claude.wait_for("turn_duration")


def killed_and_forked(claude, lab):
    killed(_LONG, "sleep")(claude, lab)
    lab.script("Go on.", DONE)
    session = claude.transcripts()[0].stem
    return claude.start("Go on.", "--resume", session, "--fork-session").wait()


def killed_after_approval(claude, lab):
    terminal = _in_a_terminal(claude, lab, _LONG)
    terminal.wait_for("proceed?")
    # It ignores a key that comes just as the dialog opens.
    wait_until(lambda: terminal.press("\r") or (claude.workspace / "log").exists(), "the command")
    return _kill_in("sleep", claude, terminal.process)


def _kill_in(program, claude, process):
    running = lambda: [each.info["name"] for each in psutil.process_iter(["name"])]  # noqa: E731
    wait_until(lambda: program in running(), program)
    claude.wait_for('"type":"tool_use"')
    process.kill()
    return process.wait()


def resumed(claude, lab):
    plain(WORK, DONE)(claude, lab)
    return claude.start("Say it again.", "--resume", claude.transcripts()[0].stem).wait()


def subagent_dropped(claude, lab):
    lab.script(CHILD, WORK, http_error(400))
    errand = {"description": "Look", "prompt": CHILD, "subagent_type": "general-purpose"}
    return plain(reply(call("Agent", **errand, run_in_background=False)), DONE)(claude, lab)


CASES = {
    "bad-generation": plain(reply("I will", finish="bad_generation"), DONE),
    "closed-after-call": plain(broken(close("after_call")), WORK, DONE),
    "context-full": plain(reply("I will", finish="context_full"), DONE),
    "cut-after-call": plain(reply(APPEND, fault=reset("after_call")), WORK, DONE),
    "cut-after-headers": plain(broken(reset("after_headers")), WORK, DONE),
    "cut-after-terminal": plain(broken(reset("after_terminal")), DONE),
    "cut-before-output": plain(broken(close("before_output")), WORK, DONE),
    "cut-before-terminal": plain(WORK, reply("All done.", fault=reset("before_terminal")), DONE),
    "cut-in-reasoning": plain(broken(reset("in_reasoning")), WORK, DONE),
    "error-event-after-call": plain(reply(APPEND, fault=error_event("after_call")), WORK, DONE),
    "garbled": plain(reply("I will", raw(_GARBLED), " add it.", APPEND), WORK, DONE),
    "killed-and-forked": killed_and_forked,
    "killed-in-command": killed(_LONG, "sleep"),
    "killed-while-reading": killed(reply(call("Bash", command="tail -f notes")), "tail"),
    "no-usage": plain(reply(APPEND, usage=None), reply("All done.", usage=None)),
    "not-a-stream": plain(raw_reply(b"<html>Sign in to the network.</html>")),
    "not-permitted": plain(WORK, DONE, allowed="Read"),
    "paused": plain(reply("I will", finish="pause"), DONE),
    "resumed": resumed,
    # A race: now and then it starts the call before it hears of the block, and stops it again.
    "safety-with-a-call": plain(reply("I will", APPEND, finish="safety"), DONE),
    "subagent-dropped": subagent_dropped,
    "terminal-background": sent_to_the_background,
    "terminal-denied-first-of-three": denied_first_of_three,
    "terminal-killed-after-approval": killed_after_approval,
    "unknown-finish": plain(reply("I will", finish="unknown")),
}
