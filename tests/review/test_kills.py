"""Keep, Discard and Fork are cut off at each thing that they do outside the process, in turn."""

import os
import shutil
import subprocess
from contextlib import contextmanager, suppress
from itertools import count

import pytest
from django.core.management import call_command
from django.db import transaction

from sessions_app import actions, archive
from sessions_app.lifecycle import review_gate
from sessions_app.models import Session
from sessions_app.review import assembling, cloning, deciding, forks, keeping, origin, preparing
from tests.review.repositories import commit, contents, git, write

_EFFECTS = [
    *((os, name) for name in ("replace", "link", "unlink", "rmdir", "mkdir")),
    (subprocess, "run"),
    (review_gate, "changing"),
]
_ONLY_READ = {"rev-parse", "merge-base", "symbolic-ref", "diff-index", "diff-files", "config"}


class Killed(BaseException):
    pass


@contextmanager
def killed_at(step, counted_from):
    """From that step on nothing has any effect, so no `finally` can clean up, as after SIGKILL."""
    steps, is_counting, is_dead = count(), False, False

    def guarded(real):
        def effect(*arguments, **options):
            nonlocal is_dead
            only_reads = isinstance(arguments[0], list) and _ONLY_READ & set(arguments[0])
            is_dead = is_dead or (is_counting and not only_reads and next(steps) == step)
            if is_dead:
                raise Killed
            return real(*arguments, **options)

        return effect

    first = getattr(*counted_from)

    def start_counting(*arguments):
        nonlocal is_counting
        is_counting = True
        return first(*arguments)

    with pytest.MonkeyPatch.context() as patch, suppress(Killed):
        for module, name in _EFFECTS:
            patch.setattr(module, name, guarded(getattr(module, name)))
        patch.setattr(*counted_from, start_counting)
        yield lambda: is_dead


def each_kill(act, counted_from, folder, stride=1):
    """Yields after each kill. The files and the database are then put back for the next."""
    saved = shutil.copytree(folder, folder.with_name(f"{folder.name}-saved"), symlinks=True)
    for step in count(0, stride):
        with transaction.atomic():
            with killed_at(step, counted_from) as was_killed:
                act()
            if not was_killed():
                return
            yield
            transaction.set_rollback(True)
        shutil.rmtree(folder)
        shutil.copytree(saved, folder, symlinks=True)


def seen_in(source):
    leftovers = [*source.glob(".git/*.lock"), *source.glob(".git/turnwatch-*")]
    branches = git(source, "for-each-ref", "--format=%(refname) %(tree)", "refs/heads")
    return contents(source), branches, git(source, "status", "--porcelain"), leftovers


@pytest.mark.parametrize(
    ("counted_from", "stride"),
    [((origin, "save"), 9), pytest.param((keeping, "begin"), 1, marks=pytest.mark.slow)],
    ids=["at some steps", "at every step"],
)
def test_a_killed_keep_ends_up_done_once_or_not_at_all(
    source, isolate, record, tmp_path, counted_from, stride
):
    session, clone = isolate(source)
    write(clone, {"a.txt": "mine", "src/c.txt": None, "new.txt": "new"})
    write(source, {"b.txt": "the person's"})
    before, outcomes = seen_in(source), []

    for _ in each_kill(
        lambda: actions.keep(session.pk, "olive", True), counted_from, tmp_path, stride
    ):
        deciding.finish_abandoned()
        kept = list(session.events.filter(type="session.kept").values_list("actor", flat=True))
        outcomes.append((seen_in(source), record.fresh(session).review, kept))
        assert not list(origin.unfinished().glob("*"))

    not_at_all, done = (before, "open", []), (seen_in(source), "kept", ["olive"])
    turning_point = outcomes.index(done)
    assert outcomes == [not_at_all] * turning_point + [done] * (len(outcomes) - turning_point)
    assert min(turning_point, len(outcomes) - turning_point) * stride >= 10
    assert contents(source) == contents(clone) | {"b.txt": (b"the person's", False)}


@pytest.mark.slow
def test_an_edit_made_after_the_kill_outlives_the_repeat(source, isolate):
    session, clone = isolate(source)
    commit(source, {"theirs.txt": ""})
    write(clone, {"a.txt": "mine", "b.txt": "mine"})

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(deciding, "_settle", lambda root: None)
        actions.keep(session.pk, "olive", merge=True)
    write(source, {"a.txt": "edited meanwhile"})
    kept = actions.keep(session.pk, "pat", merge=True)

    assert git(source, "rev-parse", "main^2") == kept.commit
    assert git(source, "status", "--porcelain") == "M a.txt"
    assert [(source / name).read_text() for name in ("a.txt", "b.txt")] == [
        "edited meanwhile",
        "mine",
    ]
    assert session.events.get(type="session.kept").actor == "olive"


@pytest.mark.slow
def test_a_killed_discard_leaves_all_of_the_clone_or_none(source, isolate, record, tmp_path):
    session, clone = isolate(source)
    write(clone, {"a.txt": "mine"})
    whole, outcomes = contents(clone), set()

    for _ in each_kill(lambda: actions.discard(session.pk, "olive"), (origin, "save"), tmp_path):
        deciding.finish_abandoned()
        assert not list(origin.unfinished().glob("*"))
        outcomes.add(review := record.fresh(session).review)
        assert contents(clone) == whole if review == "open" else not clone.exists()

    assert outcomes == {"open", "discarded"}


def left_of(session, source):
    """But for the lock and the origin, which stay until the session is pruned."""
    files = [*origin.folder_of(session.pk).iterdir(), *origin.unfinished().glob("*")]
    names = {path.name for path in files} - {"lock", "origin.json", "ready.json"}
    return names, git(source, "for-each-ref", "refs/turnwatch")


@pytest.mark.parametrize("stride", [7, pytest.param(1, marks=pytest.mark.slow)])
def test_discard_leaves_nothing_of_a_clone_that_was_half_made(source, record, tmp_path, stride):
    session = record.start(None, workspace=str(source), isolation="branch")
    pins = 0

    for _ in each_kill(lambda: cloning.prepare(session), (preparing, "_make"), tmp_path, stride):
        pins += bool(left_of(session, source)[1])
        actions.discard(session.pk, "olive")
        assert left_of(session, source) == (set(), "")

    assert pins


def test_discard_leaves_nothing_of_a_keep_that_was_killed(source, isolate):
    session, clone = isolate(source)
    write(clone, {"a.txt": "mine"})
    with killed_at(0, (assembling, "assemble")):
        actions.keep(session.pk, "olive")
    assert "benches" in left_of(session, source)[0]

    actions.discard(session.pk, "olive")

    assert left_of(session, source) == (set(), "")


def test_a_killed_fork_is_whole_or_is_cleared_by_prune(source, agent, tmp_path):
    session = agent.start(source, isolation="branch")
    agent.change(session, {"a.txt": "first"})
    step = agent.change(session, {"a.txt": "second"})
    top, outcomes = origin.home().parent, set()
    write(top, {".review/forking/.DS_Store": ""})
    stray = top / ".review/forking/.DS_Store"

    def owners():
        return {path.name for path in top.glob(".*/*-*-*-*-*")}

    for _ in each_kill(
        lambda: actions.fork(session.pk, step.pk, "olive"), (forks, "_hand_over"), tmp_path
    ):
        left, stored = owners(), set(map(str, Session.objects.values_list("pk", flat=True)))
        call_command("prune", older_than=30)
        assert owners() == left
        archive.clear_abandoned(after_seconds=-1)
        assert (owners(), list(top.glob(".review/forking/*"))) == (stored, [stray])
        outcomes.add((len(left), len(stored)))

    assert {(2, 1), (2, 2)} <= outcomes
