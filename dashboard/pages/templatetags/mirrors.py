"""What templates ask about a session of another tool's."""

from django import template

from dashboard.pages import markup
from sessions_app.mirrors import sources
from sessions_app.models import Session
from sessions_app.timeline.activity import Row
from sessions_app.vocabulary import Attention, TurnState

register = template.Library()


@register.filter
def command_to_copy(row: Row) -> str:
    """Empty unless something was left undone, and Resume cannot be offered for it."""
    view, source = row.session, sources.registry().get(row.session.source)
    if source is None or row.is_open or sources.Ability.RESUME in row.abilities:
        return ""
    if view.status == TurnState.COMPLETED and Attention.DROPPED_SUBAGENT not in view.attention:
        return ""
    # A subagent whose parent is not here is its own root, and cannot be resumed.
    roots = Session.objects.filter(pk=view.root_id).exclude(original__parent_external_id__gt="")
    if not (root := roots.values_list("external_id", "workspace").first()):
        return ""
    watch = sources.watch_named(view.watch)
    return markup.revealed(source.command_to_copy(watch, *root))
