from collections.abc import Sequence
from enum import StrEnum

from django.db import models
from django.db.models import Q

from sessions_app.ids import new_id
from sessions_app.vocabulary import ErrorKind, choices


class Record(models.Model):
    id = models.UUIDField(primary_key=True, default=new_id, editable=False)

    class Meta:
        abstract = True


class Fallible(Record):
    """A turn or an attempt: it ends once, and says why unless it completed."""

    error_kind = models.CharField(max_length=20, blank=True, choices=choices(ErrorKind))
    error_message = models.TextField(blank=True)
    error_cause = models.TextField(blank=True, help_text="The low-level cause, free of secrets.")
    error_quote = models.TextField(blank=True, help_text="The provider's own sentence, if any.")
    ended_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        abstract = True


def settling_constraints(
    name: str, states: type[StrEnum], open_states: Sequence[str]
) -> list[models.BaseConstraint]:
    is_open = Q(state__in=list(open_states))
    return [
        models.CheckConstraint(
            name=f"{name}_state_is_known", condition=Q(state__in=[str(s) for s in states])
        ),
        models.CheckConstraint(
            name=f"{name}_has_end_iff_settled",
            condition=(is_open & Q(ended_at=None)) | (~is_open & Q(ended_at__isnull=False)),
        ),
        models.CheckConstraint(
            name=f"{name}_has_reason_unless_success",
            condition=is_open | Q(state="completed") | (~Q(error_kind="") & ~Q(error_message="")),
        ),
    ]
