"""Keep: from a clone to a branch of the person's repository, and perhaps into their own branch.

All is worked out aside, and written to a journal. One update of refs then decides it. Whoever
finds the journal afterwards looks at those refs, and finishes the rest or takes the start back.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from uuid import UUID

import msgspec

from sessions_app.lifecycle import review_gate
from sessions_app.models import Session
from sessions_app.refusals import Conflict, NothingToDo
from sessions_app.review import assembling, cloning, merging, origin
from sessions_app.review.assembling import Work
from sessions_app.review.bench import Bench
from sessions_app.review.checkout import Update
from sessions_app.review.merging import Merge
from sessions_app.review.origin import Checkout, Origin
from sessions_app.review.source import Source
from sessions_app.vocabulary import Review


class Move(msgspec.Struct, frozen=True):
    """Of the kept branch, in the repository or in one of its submodules."""

    checkout: Checkout
    # Empty if the branch is new.
    before: str
    after: str


class Journal(msgspec.Struct, frozen=True):
    actor: str
    branch: str
    commit: str
    source: Checkout
    moves: list[Move]
    merge: Merge | None
    remarks: list[str]
    # The tree's turns until now. The work of any later one is still up for review.
    turns: int


def journal_of(root_id: UUID) -> Path:
    return origin.unfinished() / f"{root_id}.keep"


@contextmanager
def assembled(root: Session, began: Origin, actor: str) -> Iterator[list[Work]]:
    """What Keep would keep: the clone's work, and then that of each submodule that has any."""
    benches = origin.benches_of(root.pk)
    cloning.erase(benches)
    benches.mkdir()
    try:
        if root.review == Review.KEPT:
            bench = Bench(benches / "0", began.checkouts[0].require_source())
            if not bench.git.commit_at(root.kept_commit):
                raise Conflict(f"The repository no longer has the work of {root.kept_branch}.")
            yield [Work(began.checkouts[0], bench, bench.folder, root.kept_commit)]
        else:
            message = _message(root.title or "Keep a session's work", root, actor)
            own, *inner = assembling.assemble(root, began, benches, message)
            if own.is_empty:
                raise NothingToDo("The session has changed nothing, so there is nothing to keep.")
            yield [own, *(work for work in inner if not work.is_empty)]
    finally:
        cloning.erase(benches)


def branch_for(root: Session, began: Origin, works: list[Work]) -> str:
    """A branch that the person has checked out or added to is theirs, so a new name is taken."""
    if root.review == Review.KEPT:
        return root.kept_branch
    name, numbers = root.kept_branch or began.branch, count(2)
    while not all(_may_move(name, work) for work in works):
        name = f"{began.branch}-{next(numbers)}"
    return name


def plan_merge(root: Session, began: Origin, work: Work, branch: str, actor: str) -> Merge:
    message = _message(f"Merge branch '{branch}'", root, actor)
    return merging.plan(work.bench, began, work.commit, message)


def begin(root: Session, began: Origin, actor: str, merge: bool) -> Journal:
    """Sends the objects and writes the journal. Nothing that a person sees has changed yet."""
    turns = review_gate.turns_if_at_rest(root)
    with assembled(root, began, actor) as works:
        own, branch = works[0], branch_for(root, began, works)
        merged = plan_merge(root, began, own, branch, actor) if merge else None
        if review_gate.turns_if_at_rest(root) != turns:
            raise Conflict(review_gate.CHANGED)
        moves = []
        for work in works if root.review == Review.OPEN else ():
            work.send()
            moves.append(Move(work.checkout, _tip_of(branch, work.bench.source), work.commit))
        if merged and merged.after != own.commit:
            own.bench.send(merged.after)
    remarks = [remark for work in works for remark in work.remarks]
    journal = Journal(actor, branch, own.commit, own.checkout, moves, merged, remarks, turns)
    origin.save(journal_of(root.pk), journal)
    return journal


def decide(root_id: UUID, journal: Journal) -> None:
    """Both refs move, or neither does."""
    source, merge = journal.source.require_source(), journal.merge
    orders = [_order(journal.branch, move.before, move.after) for move in journal.moves[:1]]
    if merge:
        if update := _update_for(root_id, merge):
            update.lock()
            at = update.source.branch(), update.source.git.commit_at("HEAD")
            if at != (merge.branch, merge.before):
                raise Conflict(f"HEAD has just moved in {merge.folder}. Try again.")
            merging.require_clear(merge, update.folder)
            update.stage(merge.after)
        orders.insert(0, _order(merge.branch, merge.before, merge.after))
    _move_refs(source, orders)


def settle(root_id: UUID) -> None:
    """Finishes the Keep that has a journal, or takes it back. It may be repeated."""
    if not (journal := origin.load(journal_of(root_id), Journal)):
        return
    source, merge = journal.source.require_source(), journal.merge
    branch, commit = (merge.branch, merge.after) if merge else (journal.branch, journal.commit)
    is_decided = source.git.contains(f"refs/heads/{branch}", commit)
    if merge and (update := _update_for(root_id, merge)):
        if is_decided and update.source.git.commit_at("HEAD") == merge.after:
            update.apply()
        update.release()
    if is_decided:
        for move in journal.moves:
            holder = move.checkout.require_source()
            if _tip_of(journal.branch, holder) == move.before != move.after:
                _move_refs(holder, [_order(journal.branch, move.before, move.after)])
        kept = review_gate.Kept(journal.branch, journal.commit, merge.branch if merge else "")
        review_gate.record_keep(root_id, journal.actor, kept, journal.remarks, journal.turns)
    journal_of(root_id).unlink()


def _update_for(root_id: UUID, merge: Merge) -> Update | None:
    if not (merge.folder and merge.differences and Path(merge.folder).is_dir()):
        return None
    return Update(Source.around(Path(merge.folder)), root_id, merge.differences)


def _may_move(branch: str, work: Work) -> bool:
    source = work.bench.source
    tip = _tip_of(branch, source)
    if tip in ("", work.commit):
        return True
    return work.bench.git.contains(work.commit, tip) and not source.checkout_of(branch)


def _tip_of(branch: str, source: Source) -> str:
    return source.git.commit_at(f"refs/heads/{branch}")


def _order(branch: str, before: str, after: str) -> str:
    return f"update refs/heads/{branch} {after} {before or '0' * len(after)}\n"


def _move_refs(source: Source, orders: list[str]) -> None:
    # With `start`, git does nothing if we are killed before all of the orders have reached it.
    script = "".join(["start\n", *orders, "commit\n"]).encode(errors="surrogateescape")
    source.git.run("update-ref", "-m", "turnwatch: keep", "--stdin", input=script)


def _message(subject: str, root: Session, actor: str) -> str:
    return f"{subject}\n\nTurnwatch-Session: {root.pk}\nKept-by: {actor}\n"
