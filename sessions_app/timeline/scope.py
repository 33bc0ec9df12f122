"""Which sessions a reader wants to see, and where that reader's day begins."""

from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from typing import Any, TypeVar

from django.db.models import Case, F, Q, QuerySet, When
from django.utils import timezone

from sessions_app.models import Session
from sessions_app.vocabulary import Review, Source

# Projects are offered from this many sessions, so that a long history costs nothing.
SESSIONS_FOR_CHOICES = 500

Rows = TypeVar("Rows", bound=QuerySet[Any])


@dataclass(frozen=True)
class Scope:
    """A tree belongs as a whole to its root's person, project and source."""

    person: str = ""
    project: str = ""
    source: str = ""
    zone: tzinfo = UTC

    @property
    def filters(self) -> dict[str, str]:
        named = {"person": self.person, "project": self.project, "source": self.source}
        return {name: value for name, value in named.items() if value}

    @property
    def midnight(self) -> datetime:
        now = timezone.now().astimezone(self.zone)
        return now.replace(hour=0, minute=0, second=0, microsecond=0, fold=0).astimezone(UTC)

    def narrow(self, rows: Rows, root: str = "root__") -> Rows:
        """`root` leads from a row to the root of its tree."""
        wanted = Q()
        if self.person:
            wanted &= Q(**{f"{root}created_by": self.person})
        if self.source:
            wanted &= Q(**{f"{root}source": self.source})
        if self.project:
            rows = rows.alias(of_project=project_of(root))
            wanted &= Q(of_project=self.project)
        return rows.filter(wanted)


EVERYTHING = Scope()


def project_of(root: str = "") -> Case:
    """The folder that was given, or where another tool worked. A scratch folder is no project."""
    is_mirror = ~Q(**{f"{root}source": Source.NATIVE}) & Q(**{f"{root}repository": ""})
    return Case(When(is_mirror, then=F(f"{root}workspace")), default=F(f"{root}repository"))


def recent_projects() -> list[str]:
    found: set[str] = set()
    everyone = Session.objects.order_by("-created_at", "-id")
    for sessions in (everyone, everyone.with_review(Review.OPEN)):
        folders = sessions.values_list(project_of("root__"), flat=True)
        found.update(folders[:SESSIONS_FOR_CHOICES])
    return sorted(found - {""})
