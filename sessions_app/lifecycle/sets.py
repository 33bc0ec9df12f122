"""One decision over a set of sessions: each tree's share of it is one change."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from typing import TypeVar
from uuid import UUID

from sessions_app.lifecycle.change import Change, changing
from sessions_app.models import Session
from sessions_app.refusals import Invalid, NotFound, NothingToDo, Refused

MAX_SESSIONS = 200

Done = TypeVar("Done")
# For each session that was named, in that order: what was done, or why nothing was.
Results = dict[UUID, Done | Refused]


def require_few(session_ids: Collection[UUID]) -> None:
    if not 0 < len(session_ids) <= MAX_SESSIONS:
        raise Invalid(f"Name from 1 to {MAX_SESSIONS} sessions. Nothing was done.")


def decide(
    session_ids: Collection[UUID],
    actor: str,
    act: Callable[[Change, list[Session]], Mapping[UUID, Done | Refused]],
) -> Results[Done]:
    """`act` gets the named sessions of one tree, parents first. It may refuse the whole tree."""
    results: Results[Done] = dict.fromkeys(session_ids, NotFound("There is no such session."))
    trees = defaultdict(list)
    found = Session.objects.filter(pk__in=list(session_ids)).order_by("depth", "pk")
    for session_id, root_id in found.values_list("pk", "root_id"):
        trees[root_id].append(session_id)
    for root_id, members in trees.items():
        try:
            with changing(root_id, actor) as change:
                decided = act(change, [change.session(pk) for pk in members])
        except Refused as refusal:
            decided = dict.fromkeys(members, refusal)
        results.update(decided)
    return results


def only(results: Results[Done]) -> Done:
    """The result for a set of one. A refusal is raised."""
    [result] = results.values()
    if isinstance(result, Refused):
        raise result
    return result


def did_anything(results: Results[Done]) -> bool:
    """For a set of one, where having had nothing to do is no error."""
    try:
        only(results)
    except NothingToDo:
        return False
    return True
