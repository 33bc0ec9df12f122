from django import template

from sessions_app.setup import finding, reloading

register = template.Library()
register.simple_tag(finding.unwatched, name="unwatched_tools")


@register.simple_tag
def settings_fault() -> reloading.Fault | None:
    return reloading.state.fault
