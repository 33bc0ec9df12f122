"""What the sandbox refuses a running call. It is stored at once, since the call may be cut off."""

from uuid import UUID

from sessions_app.lifecycle.leases import Lease, holding
from sessions_app.models import Part
from sessions_app.vocabulary import ToolState


def keep_blocked(lease: Lease, part_id: UUID, hosts: list[str]) -> None:
    with holding(lease, even_if_stopped=True):
        Part.objects.filter(pk=part_id, state=ToolState.RUNNING).update(blocked_hosts=hosts)
