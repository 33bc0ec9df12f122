"""No call is blamed for more than is known, and a cut-off call's changes are not lost."""

from datetime import timedelta

import pytest

from sessions_app import actions, timeline, told
from sessions_app.files import finishing, neighbours, reading, recording
from sessions_app.files.presence import Presence
from sessions_app.models import Event, Part, Session
from sessions_app.refusals import Conflict
from sessions_app.vocabulary import Effect
from tests.files.desk import in_all, sh, summary
from tests.pages.visitor import Visitor
from tests.support.record import UNAUTHORIZED, task, text


def paths(changes):
    return list(summary(changes))


def test_what_changed_between_calls_is_outside_any_call(desk):
    session, folder = desk.start()
    desk.shell(session, "echo x > first")
    sh(folder, "echo x | tee theirs > edited")
    written = desk.write(session, "edited", "y\n")
    command = desk.shell(session, "echo x > second")
    assert (paths(written.call_files.outside), paths(written.changes)) == (["edited"], ["edited"])
    assert (paths(command.call_files.outside), paths(command.changes)) == (["theirs"], ["second"])
    sh(folder, "echo x > last")
    recording.refresh(session)
    outside = [file.change.path for file in reading.changes_of(session).files if file.outside]
    assert outside == ["edited", "last", "theirs"]


def test_a_persons_later_edit_makes_a_check_stale_and_is_not_the_sessions_work(desk, record):
    session, folder = desk.start()
    desk.shell(session, "echo x > a")
    Session.objects.update(check_state="failed")
    for command, state in (("touch a", "failed"), ("echo x > theirs", "stale")):
        sh(folder, command)
        recording.doubt_check(record.fresh(session))
        assert (record.fresh(session).check_state, list(in_all(session))) == (state, ["a"])


def test_a_lost_workers_call_is_named_although_its_end_on_record_is_earlier(desk, record):
    root, folder = desk.start()
    record.reply(root, task("Left"), task("Right"))
    left, right = record.children(root)
    desk.begin(left, command="lost")
    later = desk.begin(right, command="later")
    sh(folder, "echo x > left")
    record.lose_worker(left)
    assert record.calls(left)[0].ended_at < record.calls(right)[0].started_at

    later = later.end()
    assert paths(later.changes) == ["left"]
    assert [other.session_id for other in later.call_files.alongside] == [left.pk]
    finishing.finish()


def test_parallel_subagents_name_each_other(desk, record):
    root, folder = desk.start()
    record.reply(root, task("Left"), task("Right"))
    left, right = record.children(root)
    slow = desk.begin(left, command="slow")
    sh(folder, "echo x > left")
    quick = desk.shell(right, "echo x > right")
    slow = slow.end()

    assert (paths(quick.changes), quick.call_files.outside) == (["right"], [])
    assert paths(slow.changes) == ["left", "right"]
    assert list(map(str, slow.call_files.alongside)) == ["“Right” (shell: echo x > right)"]
    assert [other.session_id for other in quick.call_files.alongside] == [left.pk]
    assert desk.shell(right, "echo x > alone").call_files.alongside == []
    assert record.fresh(root).files_changed == 3
    card = Visitor("viewer").get(root).all(data_kind="tool")[0]
    assert "2 files changed while it and others ran: left, right" in card.text


def test_another_session_is_named_only_if_it_shares_the_folder(desk):
    session, folder = desk.start()
    for place in (folder / "inner", desk.projects, desk.projects / "plainly-apart"):
        desk.begin(desk.start(place, title=place.name)[0], command="make")
    others = desk.shell(session, "echo x > a").call_files.alongside
    assert [other.title for other in others] == ["inner", "projects"]


@pytest.mark.slow
def test_a_snapshot_that_is_stored_late_does_not_turn_the_tree_back(desk, record):
    root, folder = desk.start()
    recording.refresh(root)
    record.reply(root, task("Left"), task("Right"))
    left, right = record.children(root)
    sh(folder, "echo x > early")
    look = desk.look

    def overtaken(*arguments):
        before, desk.look = look(*arguments), look
        desk.shell(right, "echo x > late")
        return before

    desk.look = overtaken
    desk.begin(left, command="make")
    assert list(in_all(root)) == ["early", "late"]


@pytest.mark.parametrize("cut", ["lose_worker", "stop"])
def test_a_cut_off_call_gets_its_changes_from_the_next_worker(desk, record, cut):
    session, folder = desk.start(files={"a": "a\n"})
    running = desk.begin(session, command="sed -i ...")
    sh(folder, "echo x | tee a > b")
    getattr(record, cut)(session)
    assert "no worker has yet looked" in running.fresh().changes_unknown
    assert "outcome is unknown. It may" in told.call_result(running.fresh())
    with pytest.raises(Conflict, match="cut off"):
        reading.patch_of(session)

    finishing.finish()
    finishing.finish()

    call = running.fresh()
    assert (call.state, paths(call.changes), call.call_files.alongside) == (
        "interrupted",
        ["a", "b"],
        [],
    )
    assert "cut off, and changed 2 files: a (modified), b (added)." in told.call_result(call)
    assert Event.objects.filter(type="files.changed", part=call).count() == 1
    assert record.fresh(session).files_changed == 2


def test_a_worker_that_still_holds_its_call_is_waited_for_but_not_by_a_resume(
    desk, record, monkeypatch
):
    monkeypatch.setattr(finishing, "TURNS_PATIENCE_SECONDS", 0)
    session, _ = desk.start()
    running = desk.begin(session, command="make")
    frozen = Presence(session.pk, running.lease.turn_id)
    frozen.enter()
    record.lose_worker(session)
    finishing.finish()
    assert running.fresh().files_due
    finishing.finish(session.pk, going_on=session.pk)
    frozen.leave()
    assert running.fresh().changes_unknown == finishing.STILL_HELD


@pytest.mark.slow
def test_a_snapshot_long_after_the_cut_says_that_it_may_hold_more(desk, record, monkeypatch):
    monkeypatch.setattr(finishing, "LATE", timedelta(days=-1))
    session, folder = desk.start()
    running = desk.begin(session, command="make")
    record.lose_worker(session)
    sh(folder, "echo x > a")
    finishing.finish()
    assert "It, or else whatever came after" in told.call_result(running.fresh())


@pytest.mark.parametrize(("path", "changed"), [("a", ["a"]), (".env", None)])
@pytest.mark.slow
def test_a_cut_off_write_answers_only_for_its_own_file(desk, record, source, path, changed):
    session, _ = desk.start(source)
    running = desk.begin(session, "write", path=path, content="x")
    sh(source, f"echo x | tee {path} > other")
    record.lose_worker(session)
    finishing.finish()
    changes = running.fresh().changes
    assert (changes and paths(changes)) == changed


def test_a_dropped_subagents_preview_shows_what_it_had_changed(desk, record):
    root, folder = desk.start()
    record.reply(root, task("Port"))
    [child] = record.children(root)
    desk.write(child, "done.py", "x\n")
    desk.begin(child, command="make")
    sh(folder, "echo x > half.py")
    record.lose_worker(child)
    finishing.finish()

    preview = timeline.resume_preview(record.fresh(child))
    assert preview.changed == "2 files: done.py, half.py."
    assert "had changed: done.py." in record.calls(root)[0].output
    [same] = actions.preview_resumes([child.pk]).values()
    assert [cut.changed for cut in same.cut_calls] == ["changed 1 file: half.py"]


def test_a_preview_does_not_credit_a_subagent_with_its_siblings_file(desk, record):
    root, _ = desk.start()
    record.reply(root, task("Left"), task("Right"))
    left, right = record.children(root)
    slow = desk.begin(left, command="make")
    desk.shell(right, "echo x > right")
    slow.end()
    record.drop(left, failure=UNAUTHORIZED)
    record.reply(right, text("Done."))

    assert timeline.resume_preview(record.fresh(left)).changed == f"1 file: right.{reading.SHARED}"
    assert reading.SHARED in record.calls(root)[0].output


@pytest.mark.parametrize("effect", ["", *Effect])
def test_the_calls_at_work_are_those_that_the_queryset_takes_for_changing(desk, effect):
    session, folder = desk.start()
    running = desk.begin(session, command="make")
    Part.objects.update(effect=effect)
    found = len(neighbours.at_work(folder))
    assert found == neighbours.is_busy(session.pk) == Part.objects.changing().count()
    assert found == (effect in ("", Effect.CHANGES))
    running.end()
