"""What the lab plays to the real Codex for each recording. See `record_codex.py`."""

import json
import re

from tests.support.waiting import wait_until
from workers.lab import (
    Rules,
    binary_frame,
    call,
    close,
    connection_limit,
    custom_call,
    cut_call,
    error_event,
    gate,
    http_error,
    malformed_call,
    namespaced_call,
    overflow_error,
    quota_error,
    raw,
    raw_reply,
    reasoning,
    refusal,
    reply,
    reset,
    stall,
    wrapped_error,
)

PROMPT, CHILD = "Add a line to the log.", "Look at the log."
# Its tools are called from JavaScript, and its subagents are of the second kind.
CODE_MODEL = "gpt-6.2-sol"
PATCH = "\n".join(
    [
        "*** Begin Patch",
        "*** Update File: notes",
        "@@",
        "-old",
        "+new",
        "*** Add File: more",
        "+hi",
        "*** End Patch",
    ]
)
DONE = reply("All done.")


def run(command, **more):
    return call("exec_command", **{"cmd": command, "yield_time_ms": 30_000} | more)


def script(*lines):
    return custom_call("exec", "\n".join(lines))


def nested(command):
    return f"text(await tools.exec_command({json.dumps({'cmd': command})}));"


APPEND = run("echo x >> log")
WORK = reply(reasoning("A plan."), "I will add the line.", APPEND)
ESCALATE = run("echo x >> log", sandbox_permissions="require_escalated", justification="May I?")


def plain(*answers, **settings):
    def case(codex, lab):
        codex.configure(**settings)
        lab.script(PROMPT, *answers)
        return codex.start(PROMPT).wait()

    return case


def on_a_socket(*answers, **settings):
    """After three failures Codex falls back to HTTP, and has as many tries again."""
    return plain(*answers, websocket=True, **settings)


def socket_refused(codex, lab):
    codex.url = lab.provider("openai-responses", rules=Rules(websocket=False)).base_url
    return on_a_socket(WORK, DONE)(codex, lab)


def broken(fault):
    """A reply that reaches every point."""
    return reply(*WORK.parts, fault=fault)


def half_said(fault, *error):
    return reply("I will", fault=fault("in_text", *error))


def killed(first, when, signal=9, then=(), **settings):
    def case(codex, lab):
        codex.configure(**settings)
        lab.script(PROMPT, first, DONE)
        process = codex.start(PROMPT)
        codex.wait_for(when)
        if first is _HELD:
            lab.wait_at("reply")
        else:
            wait_until((codex.workspace / "log").exists, "the command")
        process.send_signal(signal)
        status = process.wait()
        return codex.start(*then, _id(codex), "Go on.").wait() if then else status

    return case


def again(how):
    def case(codex, lab):
        plain(WORK, DONE)(codex, lab)
        return codex.start(how, _id(codex), "Say it again.").wait()

    return case


def _id(codex):
    return codex.rollouts()[0].stem[-36:]


def delegating(*childs_answers, first=(), **arguments):
    def wait(seen):
        child = json.loads(seen.results[-1].text)["agent_id"]
        return reply(namespaced_call("multi_agent_v1", "wait_agent", targets=[child]))

    def case(codex, lab):
        lab.script(CHILD, *childs_answers)
        spawn = namespaced_call("multi_agent_v1", "spawn_agent", message=CHILD, **arguments)
        return plain(*first, reply(spawn), wait, DONE)(codex, lab)

    return case


def collaborating(*childs_answers):
    def case(codex, lab):
        lab.script(CHILD, *childs_answers)
        spawn = namespaced_call("collaboration", "spawn_agent", task_name="look", message=CHILD)
        wait = namespaced_call("collaboration", "wait_agent", timeout_ms=20_000)
        return plain(reply(spawn), reply(wait), DONE, model=CODE_MODEL)(codex, lab)

    return case


def _poll(seen):
    process = int(re.search(r"session ID (\d+)", seen.results[-1].text)[1])
    return reply(call("write_stdin", session_id=process, chars="", yield_time_ms=20_000))


def _wait_for_cell(seen):
    return reply(call("wait", cell_id=re.search(r"cell ID (\w+)", seen.results[-1].text)[1]))


def in_a_terminal(*arguments, **settings):
    def decorate(play):
        def case(codex, lab):
            codex.configure(**settings)
            lab.script("", reply("A title"))
            return play(codex, lab, lambda: codex.terminal(*arguments, PROMPT))

        return case

    return decorate


def _answers(lab, *answers):
    """The terminal also asks for a title, with no tools."""
    lab.script(PROMPT, *answers, summary=reply("A summary."))


@in_a_terminal("--no-daemon", sandbox="read-only")
def approvals(codex, lab, start):
    _answers(lab, reply(ESCALATE), reply(gate("second"), ESCALATE), DONE)
    terminal = start()
    terminal.wait_for("proceed")
    terminal.press("y")
    lab.wait_at("second")
    terminal.press("")
    lab.release("second")
    terminal.wait_for("proceed")
    terminal.press("\x1b")
    codex.wait_for('"type":"turn_aborted"')


@in_a_terminal("--no-daemon")
def stop_and_steer(codex, lab, start):
    slow = reply(run("echo x >> log; sleep 50"))
    _answers(lab, slow, reply("One.", gate("steer"), APPEND), DONE)
    terminal = start()
    wait_until((codex.workspace / "log").exists, "the command")
    terminal.press("\x1b")
    codex.wait_for('"type":"turn_aborted"')
    terminal.say("Try a quick one.")
    lab.wait_at("steer")
    terminal.say("And be brief.")
    terminal.wait_for("brief")
    lab.release("steer")
    codex.wait_for("task_complete")


@in_a_terminal("--no-daemon")
def compact_and_shell(codex, lab, start):
    _answers(lab, DONE)
    terminal = start()
    codex.wait_for("task_complete")
    terminal.say("/compact")
    codex.wait_for("task_complete", 2)
    terminal.say("!echo x >> log")
    codex.wait_for("task_complete", 3)


@in_a_terminal("--no-daemon")
def rewind(codex, lab, start):
    _answers(lab, DONE, WORK, DONE)
    terminal = start()
    codex.wait_for("task_complete")
    terminal.say("Now a second one.")
    codex.wait_for("task_complete", 2)
    terminal.wait_for("done.")
    terminal.press("\x1b", until="esc")
    terminal.press("\x1b", until="second")
    terminal.press("\r", until="second")
    terminal.say(" Or rather not.")
    codex.wait_for("task_complete", 3)


@in_a_terminal("--no-daemon", sandbox="workspace-write")
def killed_while_asking(codex, lab, start):
    """Codex finds this command dangerous, though it asks for no more rights."""
    _answers(lab, reply(run("rm -rf notes; echo x >> log")))
    terminal = start()
    terminal.wait_for("proceed")
    codex.wait_for("token_usage_record")
    terminal.process.kill()
    return terminal.process.wait()


def forked_in_a_terminal(codex, lab):
    plain(WORK, DONE)(codex, lab)
    codex.terminal("fork", _id(codex), "Say it again.")
    ended = lambda: codex.rollouts()[-1].read_text().partition("Say it again.")[2]  # noqa: E731
    wait_until(lambda: "task_complete" in ended(), "the fork's turn")


@in_a_terminal("--no-daemon")
def plan(codex, lab, start):
    _answers(lab, DONE, reply("<proposed_plan>\n1. Add it.\n</proposed_plan>"))
    terminal = start()
    codex.wait_for("task_complete")
    terminal.say("/plan Think first.")
    codex.wait_for("task_complete", 2)


def reviewing(last):
    def case(codex, lab):
        lab.script("", WORK, last)
        return codex.start("review", PROMPT).wait()

    return case


_LONG = reply(run("echo x >> log; sleep 50"))
_HELD = reply("I will", gate("reply"), " add the line.")
_CUT = reply("I will add the line.", APPEND, fault=reset("in_tool_input"))
_BIG = "model_auto_compact_token_limit = 5000"

CASES = {
    "clean": plain(WORK, DONE),
    "failed-command": plain(reply(run("echo x >> log; echo oops; exit 3")), DONE),
    "retry-before-output": plain(http_error(500), WORK, DONE),
    "cut-in-arguments": plain(_CUT, WORK, DONE),
    "cut-after-call": plain(reply(APPEND, fault=close("after_call")), WORK, DONE),
    "cut-for-good": plain(reply("I will", fault=reset("in_text"))),
    "stalled": plain(reply("I will", fault=stall("in_text")), idle=300),
    "error-event": plain(reply("I will", fault=error_event("in_text"))),
    "bad-key": plain(http_error(401)),
    "rate-limit": plain(http_error(429)),
    "quota": plain(quota_error()),
    "overflow": plain(overflow_error()),
    "unavailable": plain(http_error(503)),
    "bad-request": plain(WORK, http_error(400)),
    "empty-reply": plain(reply(reasoning("Only thinking."))),
    "refusal": plain(reply(refusal("I cannot help."))),
    "length": plain(reply("I will.", cut_call("exec_command", cmd="echo x >> log"))),
    "safety": plain(reply("I will", finish="safety")),
    "no-usage": plain(reply(APPEND, usage=None), reply("All done.", usage=None)),
    "bad-calls": plain(reply(malformed_call("exec_command"), call("fly", to="Rome")), DONE),
    "not-permitted": plain(reply(ESCALATE), DONE, sandbox="read-only"),
    "long-command": plain(
        reply(run("echo x >> log; echo a; sleep 2; echo b; exit 3", yield_time_ms=250)), _poll, DONE
    ),
    "patch": plain(
        reply(custom_call("apply_patch", PATCH)),
        reply(custom_call("apply_patch", PATCH)),
        DONE,
        model="gpt-5.5",
    ),
    "compaction": plain(WORK, reply("A summary."), DONE, more=_BIG),
    "killed-in-command": killed(_LONG, "token_usage_record"),
    "killed-in-reply": killed(_HELD, PROMPT),
    "stopped-in-command": killed(_LONG, "token_usage_record", signal=2),
    "killed-and-resumed": killed(_LONG, "token_usage_record", then=["resume"]),
    "resumed": again("resume"),
    "forked": again("fork"),
    "subagent": delegating(WORK, reply("It has a line."), fork_context=True),
    "subagent-dropped": delegating(WORK, http_error(400)),
    "code": plain(
        reply(
            script(
                nested("echo x >> log"),
                nested("exit 3"),
                f"await tools.apply_patch({json.dumps(PATCH)});",
            )
        ),
        reply(script("throw new Error('No.');")),
        DONE,
        model=CODE_MODEL,
    ),
    "code-slow": plain(
        reply(script('// @exec: {"yield_time_ms": 300}', nested("echo x >> log; sleep 2"))),
        _wait_for_cell,
        DONE,
        model=CODE_MODEL,
    ),
    "code-killed": killed(
        reply(script(nested("echo x >> log; sleep 50"))), "token_usage_record", model=CODE_MODEL
    ),
    "code-subagent": collaborating(reply("It has a line.")),
    "code-subagent-dropped": collaborating(reply(script(nested("echo x >> log"))), http_error(400)),
    "terminal-approvals": approvals,
    "terminal-stop-and-steer": stop_and_steer,
    "terminal-compact-and-shell": compact_and_shell,
    "terminal-rewind": rewind,
    "terminal-killed-while-asking": killed_while_asking,
    "terminal-fork": forked_in_a_terminal,
    "terminal-plan": plan,
    "review": reviewing(reply("It is fine.")),
    "review-dropped": reviewing(http_error(400)),
    "unknown-finish": plain(reply("I will", finish="unknown")),
    "reset-before-headers": plain(reply("I will", fault=reset("before_headers"))),
    "subagent-late": delegating(WORK, reply("It has a line."), first=[WORK], fork_context=True),
    "closed-for-good": plain(broken(close("in_reasoning"))),
    "cut-after-headers": plain(broken(reset("after_headers")), WORK, DONE),
    "cut-before-output": plain(broken(close("before_output")), WORK, DONE),
    "cut-before-terminal": plain(WORK, reply("All done.", fault=reset("before_terminal")), DONE),
    "cut-after-terminal": plain(broken(reset("after_terminal")), DONE),
    "error-event-after-call": plain(broken(error_event("after_call")), WORK, DONE),
    # Codex sends the reasoning back without its text, which the provider refuses.
    "cut-after-reasoning": plain(broken(reset("in_text"))),
    "garbled": plain(reply("I will", raw(b"data: {oops\n\n"), " add it.", APPEND), DONE),
    "not-a-stream": plain(raw_reply(b"<html>Sign in to the network.</html>")),
    "paused": plain(reply("I will", finish="pause"), DONE),
    "cut-then-quota": plain(broken(reset("after_call")), quota_error()),
    "websocket-closed-then-bad-key": on_a_socket(broken(close("after_call")), http_error(401)),
    "websocket-clean": on_a_socket(WORK, DONE),
    "websocket-refused": socket_refused,
    "websocket-reset": on_a_socket(broken(reset("in_tool_input")), WORK, DONE),
    "websocket-closed-after-call": on_a_socket(broken(close("after_call")), WORK, DONE),
    "websocket-closed-when-idle": on_a_socket(broken(close("after_terminal")), DONE),
    "websocket-closed-in-answer": on_a_socket(
        WORK, reply("All done.", fault=close("before_terminal")), DONE
    ),
    "websocket-stalled": on_a_socket(half_said(stall), WORK, DONE, idle=1000),
    "websocket-error-event": on_a_socket(half_said(error_event), WORK, DONE, idle=1000),
    "websocket-wrapped-error": on_a_socket(half_said(wrapped_error), WORK, DONE),
    "websocket-wrapped-500": on_a_socket(half_said(wrapped_error, 500), WORK, DONE),
    "websocket-binary-frame": on_a_socket(half_said(binary_frame), WORK, DONE),
    "websocket-connection-limit": on_a_socket(WORK, reply(connection_limit()), DONE),
    "websocket-fallback": on_a_socket(*[half_said(reset)] * 3, WORK, DONE),
    "websocket-cut-for-good": on_a_socket(half_said(reset)),
    "websocket-bad-key": on_a_socket(http_error(401)),
    "websocket-bad-request": on_a_socket(WORK, half_said(wrapped_error, 400)),
    "websocket-rate-limit": on_a_socket(http_error(429)),
    "websocket-quota": on_a_socket(quota_error()),
    "websocket-overflow": on_a_socket(overflow_error()),
    "websocket-killed": killed(_HELD, PROMPT, websocket=True),
}
