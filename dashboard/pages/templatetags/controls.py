"""What the controls' templates ask about a call or a session."""

from django import template

from dashboard.pages import markup
from sessions_app import grants, options
from sessions_app.mirrors.sources import abilities_of
from sessions_app.text import storable
from sessions_app.timeline import ToolView

register = template.Library()

register.filter("abilities", abilities_of)
register.filter("stated_options", options.stated)


@register.filter
def always_offer(call: ToolView) -> grants.Grant | None:
    offer = grants.offer(call)
    return offer and grants.Grant(kind=offer["kind"], prefix=storable(offer["prefix"]))


@register.filter
def spelled_arguments(call: ToolView) -> str:
    return markup.revealed(markup.as_json(call.input))
