"""What was spent by project and by person, and what became of the work.

A tree counts if it made a request in the period, with the cost of those requests.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from django.db.models import Count, F, Q, QuerySet, Sum

from sessions_app.models import Attempt, Session
from sessions_app.models.attempt import UNPRICED
from sessions_app.timeline.scope import project_of
from sessions_app.transitions import OPEN_TURN
from sessions_app.vocabulary import CheckState, Review

MAX_SESSIONS_LISTED = 200
_ROOT = "session__root__"
_AT_REST_WITH_CHANGES = Q(
    ~Q(session__root__review=""),
    ~Q(session__root__state__in=OPEN_TURN),
    Q(session__root__files_changed__gt=0) | Q(session__root__files_changed=None),
)
# Each count, and the list that it opens, is of the trees that pass one of these.
KINDS = {
    "all": Q(),
    "finished": _AT_REST_WITH_CHANGES,
    "checked": _AT_REST_WITH_CHANGES & Q(session__root__check_state=CheckState.PASSED),
    "kept": _AT_REST_WITH_CHANGES & Q(session__root__review=Review.KEPT),
    "discarded": _AT_REST_WITH_CHANGES & Q(session__root__review=Review.DISCARDED),
}


@dataclass
class Account:
    sessions: Counter[str] = field(default_factory=Counter)
    cost: float | None = None
    unpriced: int = 0

    @property
    def counts(self) -> list[tuple[str, int]]:
        return [(kind, self.sessions[kind]) for kind in KINDS]

    @property
    def percent(self) -> dict[str, int]:
        """Of the finished work."""
        return {k: n * 100 // (self.sessions["finished"] or 1) for k, n in self.counts}

    def add(self, group: Mapping[str, Any]) -> None:
        self.sessions.update({kind: group[kind] for kind in KINDS})
        self.unpriced += group["unpriced"]
        if group["cost"] is not None:
            self.cost = (self.cost or 0) + group["cost"]


@dataclass
class Ledger:
    overall: Account
    # The costliest first. The name is empty for sessions with no project, or of no known person.
    by_project: dict[str, Account]
    by_person: dict[str, Account]


@dataclass
class Listing:
    total: Account
    costliest: list[tuple[Session, Account]]


def of(requests: QuerySet[Attempt]) -> Ledger:
    overall = Account()
    projects: dict[str, Account] = defaultdict(Account)
    people: dict[str, Account] = defaultdict(Account)
    groups = requests.values(project=project_of(_ROOT), person=F(f"{_ROOT}created_by"))
    for group in groups.annotate(**_sums()):
        for account in (overall, projects[group["project"]], people[group["person"]]):
            account.add(group)
    return Ledger(overall, _costliest_first(projects), _costliest_first(people))


def sessions_behind(requests: QuerySet[Attempt], kind: str, **only: str | None) -> Listing:
    """`only` names a `project` or a `person`, as the ledger's rows do."""
    named = requests.alias(project=project_of(_ROOT), person=F(f"{_ROOT}created_by"))
    chosen = named.filter(KINDS[kind], **{k: v for k, v in only.items() if v is not None})
    trees = chosen.values("session__root").annotate(**_sums())
    groups = list(
        trees.order_by(F("cost").desc(nulls_last=True), "session__root")[:MAX_SESSIONS_LISTED]
    )
    roots = Session.objects.for_reading().in_bulk([group["session__root"] for group in groups])
    costliest = [(roots[group["session__root"]], _account(group)) for group in groups]
    return Listing(_account(chosen.aggregate(**_sums())), costliest)


def _sums() -> dict[str, Any]:
    counts = {k: Count("session__root", distinct=True, filter=q or None) for k, q in KINDS.items()}
    return {"cost": Sum("cost_usd"), "unpriced": Count("pk", filter=UNPRICED), **counts}


def _account(group: Mapping[str, Any]) -> Account:
    account = Account()
    account.add(group)
    return account


def _costliest_first(accounts: dict[str, Account]) -> dict[str, Account]:
    return dict(sorted(accounts.items(), key=lambda item: (-(item[1].cost or 0), item[0])))
