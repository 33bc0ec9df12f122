"""What opencode stores, and what we make of it."""

import pytest

from tests.mirrors.made import (
    RESET,
    V1,
    V2,
    attempts_of,
    export,
    findings_of,
    load,
    outline,
    parts_of,
    turns_of,
)

pytestmark = pytest.mark.usefixtures("audited")
both = pytest.mark.parametrize("v", [V1, V2])

STOPPED = {"type": "aborted", "message": "Tool execution interrupted"}
V1_CUT = {"error": "Tool execution aborted", "metadata": {"interrupted": True}}
KILLED_NOTE = "ok\n\n<shell_metadata>\nUser aborted the command\n</shell_metadata>"


def v2_error(message, type="tool.execution", **options):
    return V2.tool("error", error={"type": type, "message": message}, **options)


def after_one_call(v, call):
    return load(export(v.user(), v.reply(call, finish="tool-calls"), v.reply(v.text("Done."))))


@pytest.mark.parametrize(
    ("v", "call", "state", "reason"),
    [
        (V1, V1.ran(), "completed", None),
        (V1, V1.ran(exit=2), "failed", "error"),
        (V1, V1.ran(exit=2.0), "failed", "error"),
        (V1, V1.ran(exit=3221225477), "failed", "error"),
        (V1, V1.ran(exit=None, output=KILLED_NOTE), "interrupted", "error"),
        (
            V1,
            V1.ran(None, "<shell_metadata>after exceeding timeout 5 ms"),
            "interrupted",
            "timeout",
        ),
        (V1, V1.tool("error", "read", error="File not found: a"), "failed", "error"),
        (
            V1,
            V1.tool("error", error="The user rejected permission to use this"),
            "not_run",
            "denied",
        ),
        (V1, V1.tool("error", error="The user has specified a rule which"), "not_run", "blocked"),
        (
            V1,
            V1.tool("error", error="The bash tool was called with invalid arguments"),
            "not_run",
            "malformed",
        ),
        (
            V1,
            V1.tool(name="invalid", input={"error": "Model tried to call unavailable tool"}),
            "not_run",
            "unknown_tool",
        ),
        (
            V1,
            V1.tool(
                name="task", output='<task id="ses_2">\n<task_result>\n\n</task_result>\n</task>'
            ),
            "dropped",
            "empty",
        ),
        (V2, V2.ran(exit=2), "failed", "error"),
        (V2, V2.tool(metadata={"signal": "SIGKILL"}), "interrupted", "error"),
        (V2, V2.tool(metadata={"timeout": True}), "interrupted", "timeout"),
        (V2, v2_error("Leave it.", "permission.rejected"), "not_run", "denied"),
        (V2, v2_error("Permission denied: shell", "permission.rejected"), "not_run", "blocked"),
        (V2, v2_error("Permission denied: /etc/shadow"), "failed", "error"),
        (V2, v2_error('No tool named "nope" is currently available.'), "not_run", "unknown_tool"),
        (V2, v2_error('Invalid arguments for tool "shell"'), "not_run", "malformed"),
        (
            V2,
            v2_error(f"Subagent failed (sessionID: ses_2): {RESET}", name="subagent"),
            "dropped",
            "transport",
        ),
        (
            V2,
            V2.tool(name="subagent", output="Subagent completed without a text response."),
            "dropped",
            "empty",
        ),
    ],
)
def test_a_call_is_judged_by_what_happened_and_not_by_its_status(v, call, state, reason):
    [part] = parts_of(after_one_call(v, call), "tool")
    assert (part.state, part.reason) == (state, reason)


def test_a_killed_command_does_not_blame_the_user():
    session = after_one_call(V1, V1.ran(exit=None, output=KILLED_NOTE))
    [part] = parts_of(session, "tool")
    assert (part.name, part.output, part.summary) == ("shell", "ok", "killed")
    assert "but it was killed" in findings_of(session)


@pytest.mark.parametrize(
    "retried",
    [
        lambda: [
            V1.reply(
                V1.text(""), V1.tool("error", input={}, raw="", **V1_CUT), V1.STEP, V1.text("Hi.")
            )
        ],
        lambda: [
            V2.dropped(v2_error(RESET, "provider.transport", input={}, ran=False)),
            V2.message("synthetic", text="The previous response was interrupted."),
            V2.reply(V2.text("Hi.")),
        ],
    ],
)
def test_a_retry_is_an_attempt_of_its_own_and_the_cut_call_did_not_run(retried):
    session = load(export(*retried()))
    assert outline(session) == "completed: (interrupted[not_run]) completed"
    assert [(attempt.step, attempt.number) for attempt in attempts_of(session)] == [(1, 1), (1, 2)]
    assert "ECONNRESET" not in repr(turns_of(session))


def test_a_command_is_pointed_out_when_a_retry_ran_it_again_but_not_when_a_later_step_did():
    again = V1.reply(V1.ran(), V1.STEP, V1.ran(), V1.STEP, V1.ran(), finish="tool-calls")
    session = load(export(V1.user(), again, V1.reply(V1.ran(), finish="tool-calls")))
    assert [attempt.findings for attempt in attempts_of(session)] == [
        [],
        ["This command ran twice because opencode retried the request: make"],
        ["This command ran 3 times because opencode retried the request: make"],
        [],
    ]


@both
@pytest.mark.parametrize("closed", [False, True])
def test_a_message_with_neither_finish_nor_error_is_aborted(v, closed):
    left = v.reply(v.text("Building."), v.tool("running"), finish=None, ended=closed)
    session = load(export(v.user(), left, v.user("Again."), v.reply(v.text("Done."))))
    assert outline(session) == "aborted: aborted[interrupted]; completed: completed"
    assert "Whether the shell call started is unknown" in findings_of(session)


@both
@pytest.mark.parametrize(
    ("content", "finish", "kind"),
    [
        ([], "stop", "empty"),
        ([(" \n", "text"), ("Hm.", "reasoning")], "stop", "empty"),
        ([("Hm.", "reasoning")], "length", "limit"),
        ([("No.", "text")], "content-filter", "safety"),
    ],
)
def test_a_reply_without_an_answer_is_not_success(v, content, finish, kind):
    session = load(export(v.user(), v.reply(*(v.text(*each) for each in content), finish=finish)))
    assert (session.state, session.current_turn.error_kind) == ("failed", kind)


@both
def test_silence_after_finished_work_completes_but_is_no_answer(v):
    session = load(export(v.user(), v.reply(v.ran(), finish="tool-calls"), v.reply()))
    assert (session.state, session.current_turn.answered) == ("completed", False)
    assert "without a final answer" in findings_of(session)


def test_a_stream_with_no_finish_reason_was_interrupted():
    cut = V1.tool(name="invalid", input={"tool": "bash", "error": "JSON parsing failed"})
    session = load(export(V1.user(), V1.reply(cut, finish="unknown"), V1.reply(V1.text("Hi."))))
    assert outline(session) == "completed: (interrupted[not_run]) completed"
    assert [(p.name, p.reason) for p in parts_of(session, "tool")] == [("shell", "truncated")]


@pytest.mark.parametrize(
    ("data", "kind"),
    [
        ({"statusCode": 429, "message": "slow down"}, "rate_limit"),
        ({"statusCode": 429, "message": "insufficient_quota"}, "quota"),
        ({"statusCode": 401, "message": "socket"}, "auth"),
        ({"statusCode": 400, "message": "prompt is too long"}, "context_overflow"),
        ({"statusCode": 529, "message": "busy"}, "unavailable"),
        ({"message": "SSE read timed out"}, "timeout"),
        ({"message": "Something new"}, "internal"),
    ],
)
def test_an_error_gets_our_sentence_and_keeps_its_cause_apart(data, kind):
    failed = V1.reply(finish=None, error={"name": "APIError", "data": data})
    turn = load(export(V1.user(), failed)).current_turn
    assert (turn.state, turn.error_kind) == ("failed", kind)
    assert data["message"] in turn.error_cause
    assert data["message"] not in turn.error_message
    assert "Turnwatch" not in turn.error_message


def test_a_stop_cancels_and_so_does_a_denial_that_ended_the_turn():
    stopped = V2.reply(V2.tool("error", error=STOPPED), finish="error", error=STOPPED)
    first = [V2.user(), stopped, V2.idle("interrupted"), V2.user()]
    denied = V2.reply(
        v2_error("The user declined this tool call", "aborted"), finish="error", error=STOPPED
    )
    session = load(export(*first, denied))
    assert outline(session) == "cancelled: cancelled[interrupted]; cancelled: completed[not_run]"


def test_a_stop_also_cancels_the_prompts_that_were_queued():
    first, queued = V1.user(), [V1.user("Two."), V1.user("Three.")]
    stopped = V1.reply(V1.text("Hm"), finish=None, error={"name": "MessageAbortedError"})
    session = load(export(first, stopped, *queued))
    assert outline(session) == "cancelled: cancelled; cancelled:; cancelled:"


def test_a_prompt_that_steers_a_turn_does_not_make_it_look_cut():
    first, working, steering = V2.user(), V2.reply(V2.ran(), finish="tool-calls"), V2.user("Also.")
    steering["time"]["created"] = working["time"]["completed"] + 20
    session = load(export(first, working, steering, V2.reply(V2.text("Both done.")), V2.idle()))
    assert outline(session) == "completed: completed[completed]; completed: completed"


def test_a_compaction_is_an_attempt_within_its_turn():
    go_on = {"type": "text", "text": "Continue.", "synthetic": True}
    session = load(
        export(
            V1.user(),
            V1.reply(V1.ran(), finish="tool-calls"),
            V1.message("user", [{"type": "compaction", "auto": True}]),
            V1.reply(V1.text("A summary."), summary=True),
            V1.message("user", [go_on]),
            V1.reply(V1.text("Done.")),
        )
    )
    [turn] = turns_of(session)
    assert [attempt.purpose for attempt in turn.attempts] == ["reply", "compaction", "reply"]


@both
def test_unknown_parts_are_kept(v):
    session = load(export(v.user(), v.reply({"type": "hologram", "size": 3}, v.text("Hi."))))
    assert [(p.name, p.text) for p in parts_of(session, "other")] == [
        ("hologram", '{\n  "size": 3\n}')
    ]


def test_unknown_messages_are_kept_wherever_they_stand():
    before = V2.message("skill", text="Loaded.")
    messages = [
        before,
        V2.user(),
        V2.reply(V2.text("Hi.")),
        V2.idle(),
        V2.message("novel", text="New."),
    ]
    assert [part.text for part in parts_of(load(export(*messages)), "other")] == ["Loaded.", "New."]


@both
def test_usage_includes_reasoning_and_a_zero_is_unknown(v):
    session = load(export(v.user(), v.reply(v.text("Hi.")), v.user(), v.open_reply(v.text("H"))))
    usage = {"input": 10, "cache_read": 100, "cache_write": 0, "output": 7, "reasoning": 2}
    assert [(a.usage, a.cost_usd) for a in attempts_of(session)] == [(usage, 0.5), (None, None)]
    assert (session.usage, session.cost_usd, session.unpriced_attempts) == (usage, 0.5, 1)


@both
def test_what_a_file_holds_unfinished_is_not_blamed_on_a_restart(v):
    [turn] = turns_of(load(export(v.user(), v.open_reply(v.tool("running")))))
    assert (turn.state, turn.error.kind) == ("aborted", "unfinished")
    assert turn.error.message.endswith("In doubt: make")


DISMISSED = "The user dismissed this question"
ASKED = {"questions": [{"question": "Which table?"}]}


@pytest.mark.parametrize(
    "reply",
    [
        lambda: V1.reply(V1.tool("error", "question", ASKED, error=DISMISSED), finish="tool-calls"),
        lambda: V2.reply(
            V2.tool("error", "question", ASKED, error={"type": "aborted", "message": DISMISSED}),
            finish="error",
            error={"type": "aborted", "message": "Step interrupted"},
        ),
    ],
    ids=["1.x", "2.x"],
)
def test_a_question_that_a_person_dismissed_cancels_the_turn(reply):
    prompts, message = (V1.user(), V2.user()), reply()
    session = load(export(prompts["info" not in message], message))
    assert (outline(session), session.attention) == ("cancelled: completed[not_run]", [])
    assert "dismissed a question" in turns_of(session)[0].error.message


def test_an_edit_that_was_denied_shows_what_it_would_have_done():
    given = {"filePath": "a.py", "oldString": "one\ntwo", "newString": "three"}
    edit = V1.tool("error", "edit", given, error="The user rejected permission to use this tool.")
    [call] = parts_of(load(export(V1.user(), V1.reply(edit, finish="tool-calls"))), "tool")
    assert (call.state, call.diff) == ("not_run", "-one\n-two\n+three")
