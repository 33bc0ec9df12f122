import pytest

from sessions_app import lifecycle, timeline
from sessions_app.models import Delivery
from sessions_app.vocabulary import Ending
from tests.support.record import UNAUTHORIZED, call, reasoning, task, text


def family(record, count=1, **options):
    root = record.start(**options)
    record.reply(root, *(task(f"Child {number}") for number in range(count)))
    return root, *record.children(root)


def triggers(session):
    return [turn.trigger for turn in timeline.read(session).turns]


def test_children_inherit_and_the_parent_waits_for_all_without_a_lease(record):
    root, first, second = family(record, 2, on_interrupt="resume", budget_usd=5)
    assert (first.workspace, first.on_interrupt, first.budget_usd) == (root.workspace, "resume", 5)
    record.reply(second, text("Second result."))
    assert (record.turn(root).waiting_for, record.turn(root).lease_expires_at) == ("subagent", None)
    record.reply(first, text("First result."))
    one, two = record.calls(root)
    assert (one.state, two.state, record.turn(root).state) == ("completed", "completed", "queued")
    assert "First result." in one.output
    assert record.fresh(root).usage["input"] == 3000


ENDS = {
    "transport": lambda record, child: record.drop(child, text("Found two.")),
    "auth": lambda record, child: record.drop(child, failure=UNAUTHORIZED),
    "safety": lambda record, child: record.reply(child, ending=Ending.SAFETY),
    "empty": lambda record, child: record.reply(child, reasoning("Hm.")),
    "worker_lost": lambda record, child: record.lose_worker(child),
    "cancelled": lambda record, child: record.stop(child),
}


@pytest.mark.parametrize("kind", ENDS)
def test_however_a_grandchild_ends_it_reaches_the_model_and_every_ancestor(record, kind):
    root, child = family(record)
    record.reply(child, task("Grandchild"))
    (grandchild,) = record.children(child)
    record.reply(grandchild, text("Found two."), call("read", path="a"))
    record.run_tool(grandchild)
    ENDS[kind](record, grandchild)
    (dropped,) = record.calls(child)
    assert (dropped.state, dropped.reason) == ("dropped", kind)
    assert all(
        words in dropped.output for words in (str(grandchild.pk), "Found two.", dropped.summary)
    )
    assert record.fresh(root).attention == record.fresh(child).attention == ["dropped_subagent"]
    assert timeline.resume_preview(record.fresh(grandchild))


def test_a_child_restarted_while_its_call_is_open_simply_carries_on(record):
    root, first, second = family(record, 2)
    record.drop(first, text("Half"))
    lifecycle.resume(first.pk, "ada")
    record.reply(second, text("Second."))
    record.reply(first, text("First."))
    assert [c.state for c in record.calls(root)] == ["completed", "completed"]
    assert (triggers(root), record.fresh(root).attention) == (["prompt"], [])


def test_a_late_result_climbs_the_tree_once(record):
    root, child = family(record)
    record.reply(child, task("Grandchild"))
    (grandchild,) = record.children(child)
    record.drop(grandchild, text("Half"))
    record.reply(child, text("Without it."))
    record.reply(root, text("Done without it."))
    assert record.fresh(root).attention == ["dropped_subagent"]

    lifecycle.resume(grandchild.pk, "ada")
    assert record.fresh(root).attention == []
    record.reply(grandchild, text("Late."))
    assert "Late." in record.turn(child).prompt
    record.reply(child, text("With it."))
    assert "With it." in record.turn(root).prompt
    assert triggers(root) == triggers(child) == ["prompt", "subagent_result"]
    assert child.events.get(type="subagent.restarted").actor == "ada"


def test_a_stopped_parent_shows_a_late_result_but_is_not_woken(record):
    root, child = family(record)
    record.stop(root)
    assert (record.turn(child).state, record.fresh(root).attention) == ("cancelled", [])
    lifecycle.resume(child.pk, "ada")
    record.reply(child, text("Late."))
    late = timeline.read(root).turns[-1]
    assert (late.trigger, late.state, record.fresh(root).status) == (
        "subagent_result",
        "cancelled",
        "cancelled",
    )
    lifecycle.resume(root.pk, "ada")
    assert "Late." in record.stream(root).plan.request.messages[-1].text


def test_stop_keeps_the_result_of_a_child_that_had_finished(record):
    root, done, busy = family(record, 2)
    record.reply(done, text("Result."))
    record.reply(busy, call("shell", command="sleep 9"))
    record.stop(root)
    assert [c.state for c in record.calls(root)] == ["completed", "dropped"]
    assert record.calls(busy)[0].state == "interrupted"


@pytest.mark.parametrize(
    ("decision", "state"), [("restart", "completed"), ("dismiss", "dropped"), ("policy", "dropped")]
)
def test_with_wait_the_parent_is_held_for_a_persons_decision(record, decision, state):
    root, child = family(record, on_subagent_drop="wait")
    record.drop(child, text("Half"))
    assert (record.turn(root).waiting_for, record.fresh(root).attention) == (
        "subagent",
        ["dropped_subagent"],
    )
    if decision == "restart":
        lifecycle.resume(child.pk, "ada")
        record.reply(child, text("Whole."))
    elif decision == "dismiss":
        lifecycle.dismiss(child.pk, "ada")
    else:
        lifecycle.update_session(root.pk, "ada", on_subagent_drop="report")
    assert (record.calls(root)[0].state, record.turn(root).state) == (state, "queued")


def test_dismissing_the_root_dismisses_its_dropped_descendants(record):
    root, child = family(record)
    record.drop(child, text("Half"))
    record.reply(root, text("Done."))
    lifecycle.dismiss(root.pk, "ada")
    assert record.fresh(root).attention == record.fresh(child).attention == []


def test_the_model_can_continue_its_own_dropped_child(record):
    root, child = family(record)
    record.drop(child, text("Half"))
    record.reply(root, task("Again", "Finish it.", resume=str(child.pk)))
    assert (record.turn(child).trigger, record.turn(child).prompt) == ("resume", "Finish it.")
    record.reply(child, text("Whole."))
    assert [c.state for c in record.calls(root)] == ["dropped", "completed"]


@pytest.mark.parametrize("finished_first", [False, True])
def test_a_model_that_races_an_operator_gets_the_result_once(record, finished_first):
    root, child = family(record)
    record.drop(child, text("Half"))
    asking = record.stream(root, task("Again", resume=str(child.pk)))
    lifecycle.resume(child.pk, "ada")
    if finished_first:
        record.reply(child, text("Whole."))
    asking.end()
    record.advance(root)
    if not finished_first:
        record.reply(child, text("Whole."))
    assert (child.turns.count(), Delivery.objects.count()) == (2, 1)
    assert record.calls(root)[1].state == ("not_run" if finished_first else "completed")
    assert triggers(root).count("subagent_result") == finished_first


@pytest.mark.parametrize("whose", ["a stranger's", "nobody's"])
def test_only_its_own_children_can_be_continued(record, whose):
    _, stranger = family(record)
    root = record.start()
    record.reply(root, task("Theirs", resume=str(stranger.pk) if whose == "a stranger's" else "x"))
    assert [(c.state, c.reason) for c in record.calls(root)] == [("not_run", "blocked")]
    assert stranger.turns.count() == 1


def test_at_most_sixteen_children_start_from_one_step(record):
    root, *children = family(record, 18)
    assert len(children) == 16
    assert all("at most 16" in c.summary for c in record.calls(root)[16:])


def test_children_nest_to_max_depth(record, configure):
    configure(max_depth=1)
    _, child = family(record)
    record.reply(child, task("Too deep"))
    assert (record.children(child), record.calls(child)[0].state) == ([], "not_run")


def test_only_adjacent_task_calls_start_together(record):
    root = record.start()
    record.reply(root, task("A"), call("read", path="a"), task("B"))
    assert [c.state for c in record.calls(root)] == ["running", "pending", "pending"]


def test_an_answer_that_was_paused_reaches_the_parent_whole(record):
    root, child = family(record)
    record.reply(child, text("Looking."), call("read", path="a"))
    record.run_tool(child)
    record.reply(child, text("One to nine,"), ending=Ending.CONTINUE)
    record.reply(child, text("and ten."))
    assert record.calls(root)[0].output.endswith(":\n\nOne to nine,\nand ten.")


def test_a_blank_prompt_starts_no_child(record):
    root = record.start()
    record.reply(root, task("Nothing", " "))
    assert (record.children(root), record.calls(root)[0].state) == ([], "not_run")


def with_a_late_result_waiting(record):
    root, child = family(record)
    record.reply(child, task("Grandchild"))
    (grandchild,) = record.children(child)
    record.drop(grandchild, text("Half"))
    record.reply(child, text("Without it."))
    lifecycle.resume(grandchild.pk, "ada")
    record.reply(grandchild, text("Late."))
    return root, child


def test_a_prompt_for_a_child_that_is_busy_with_something_else_is_queued(record):
    root, child = with_a_late_result_waiting(record)
    record.reply(root, task("More", "Also count them.", resume=str(child.pk)))
    record.reply(child, text("With it."))
    record.reply(child, text("Counted."))
    assert all(words in record.calls(root)[1].output for words in ("With it.", "Counted."))


def test_a_child_stopped_before_it_read_a_late_result_can_be_restarted(record):
    _, child = with_a_late_result_waiting(record)
    record.stop(child)
    lifecycle.resume(child.pk, "ada")
    assert "Late." in record.stream(child).plan.request.messages[-1].text


def test_the_preview_says_when_the_parent_will_hold_the_result(record):
    root, child = family(record)
    record.drop(child, text("Half"))
    record.drop(root, failure=UNAUTHORIZED)
    assert "resumed or dismissed" in timeline.resume_preview(record.fresh(child)).result_goes_to
