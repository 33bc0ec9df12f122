from pathlib import Path

import pytest

from sessions_app import actions
from sessions_app.files import reading
from sessions_app.lifecycle import inheriting
from sessions_app.models import Attempt, Session
from sessions_app.refusals import Refused
from tests.review.repositories import changed_on, commit, contents, git, write
from tests.support.record import MODEL, OTHER_MODEL, call, reasoning, task, text
from workers import history
from workers.providers.request import AssistantMessage, SystemNote, UserMessage


def fork(step, **how):
    return actions.fork(step.session_id, step.pk, "olive", **how)


def told(session):
    """What the model would be shown, without signatures."""
    messages = history.load(session, MODEL).messages()
    return [each.parts if isinstance(each, AssistantMessage) else each for each in messages]


def test_a_fork_has_the_history_and_files_of_that_moment_and_is_not_billed_for_them(
    source, agent, record
):
    write(source, {".env": "KEY=1"})
    original = agent.start(source, isolation="branch", copy=[".env"])
    agent.change(original, {"a.txt": "first", "b.txt": None})
    record.drop(original, reasoning("Hm."), text("Cut"))
    actions.resume(original.pk, "olive")
    actions.add_note(original.pk, "Be brief.", "olive")
    files_then, told_then = contents(Path(original.workspace)), told(original)
    step = agent.change(original, {"a.txt": "second", "later.txt": ""})
    record.reply(original, text("Done."))
    commit(source, {"since.txt": ""})
    actions.discard(original.pk, "olive")

    new = agent.prepare(fork(step, model=OTHER_MODEL))

    assert contents(Path(new.workspace)) == files_then
    *inherited, explanation = told(new)
    assert inherited == told_then
    assert new.workspace in explanation.text
    assert (new.cost_usd, new.usage, new.forked_from, new.model) == (
        None,
        None,
        original,
        OTHER_MODEL,
    )
    assert not Attempt.objects.billable().filter(session=new).exists()
    assert {attempt.is_billable() for attempt in new.attempts.all()} == {False}
    forked = original.events.get(type="session.forked")
    assert (forked.actor, forked.attempt_id, forked.data) == (
        "olive",
        step.pk,
        {"fork_id": str(new.pk)},
    )

    agent.change(new, {"own.txt": ""})
    record.reply(new, text("Done another way."))
    assert [file.change.path for file in reading.changes_of(new).files] == [
        "a.txt",
        "b.txt",
        "own.txt",
    ]
    kept = actions.keep(new.pk, "olive")
    assert changed_on(source, kept.branch, since="main~") == ["a.txt", "b.txt", "own.txt"]


@pytest.mark.slow
@pytest.mark.parametrize("place", ["app", "app/src", "plain"])
def test_a_session_that_is_not_isolated_is_forked_into_a_workspace_of_its_own(
    projects, source, agent, place
):
    write(folder := projects / place, {"uncommitted.txt": "the person's"})
    original = agent.start(folder)
    agent.change(original, {"one.txt": "1"})
    files_then = contents(folder)
    step = agent.change(original, {"one.txt": None, "two.txt": "2"})
    files_now = contents(folder)

    new = agent.prepare(fork(step, prompt="Try again."))
    assert contents(Path(new.workspace)) == files_then
    agent.change(new, {"three.txt": "3"})

    assert contents(folder) == files_now
    assert new.review == ("" if place == "plain" else "open")
    assert UserMessage("Try again.") in told(new)


@pytest.mark.slow
def test_every_step_of_a_tree_can_be_forked_and_so_can_a_fork(source, agent, record):
    original = agent.start(source)
    record.reply(original, task("Look around"))
    (child,) = record.children(original)
    record.reply(child, text("Nothing here."))
    record.reply(original, call("read", path="a.txt"))
    record.run_tool(original, "a")
    record.reply(original, text("Done."))

    forks = [fork(step) for step in Attempt.objects.order_by("session__depth", "position")]
    again = fork(forks[2].attempts.order_by("position").last())

    assert [len(told(each)) for each in (*forks, again)] == [2, 3, 4, 2, 3]
    assert told(forks[2])[:3] == told(original)[:3]
    assert isinstance(told(forks[2])[3], SystemNote)
    assert contents(Path(agent.prepare(again).workspace)) == contents(source)


@pytest.mark.slow
def test_a_fork_that_is_refused_or_repeated_makes_nothing(source, agent, record, monkeypatch):
    original = agent.start(source)
    record.reply(original, call("shell", command="ran with no snapshot"))
    record.run_tool(original)
    unknown = record.reply(original, text("Done."))
    other = agent.start(source)
    agent.change(other, {"a.txt": "first"})
    step = record.reply(other, text("Done."))
    assert fork(step, idempotency_key="k") == fork(step, idempotency_key="k")

    for cause, attempt, how in [
        ("files of that moment are unknown", unknown, {}),
        ("blank", step, {"prompt": " "}),
        ("nowhere", step, {"model": "nowhere/model"}),
        ("different request", step, {"prompt": "Other.", "idempotency_key": "k"}),
    ]:
        with pytest.raises(Refused, match=cause):
            fork(attempt, **how)
    monkeypatch.setattr(inheriting, "MAX_PARTS", 0)
    assert "too much to fork" in actions.preview_fork(other.pk, step.pk).cannot_fork
    assert Session.objects.count() == 3


@pytest.mark.slow
def test_a_session_that_follows_another_begins_with_its_files(source, agent, record):
    first = agent.start(source, isolation="branch")
    agent.change(first, {"a.txt": "first"})
    record.reply(first, text("Done."))

    second = agent.start(source, isolation="branch", after=str(first.pk))

    assert contents(Path(second.workspace)) == contents(Path(first.workspace))
    assert git(source, "status", "--porcelain") == ""


@pytest.mark.slow
def test_a_forks_summary_stands_in_for_the_same_steps(source, agent, record):
    original = agent.start(source)
    steps = [record.reply(original, text("First."))]
    for prompt in ("Two.", "Three.", "Four."):
        actions.submit_prompt(original.pk, prompt, "olive")
        steps.append(record.reply(original, text(f"After {prompt}")))
    summary = {"purpose": "compaction", "finish": "stop", "summarizes_before": steps[1].position}
    actions.submit_prompt(original.pk, "Five.", "olive")
    attempt = record.reply(original, text("A summary."), call("read", path="a.txt"))
    record.run_tool(original)
    Attempt.objects.filter(pk=attempt.pk).update(**summary)
    told_then = told(original)
    assert "A summary." in told_then[0].text

    assert told(fork(record.reply(original, text("Done."))))[:-1] == told_then


def test_a_subagents_fork_is_checked_as_its_root_is(source, agent, record):
    root = agent.start(source, isolation="branch", check="make test", check_retries=1)
    record.reply(root, task("Tidy"))
    new = fork(agent.change(record.children(root)[0], {"a.txt": "tidy"}))
    assert (new.check_command, new.check_retries) == ("make test", 1)
