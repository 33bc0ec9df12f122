"""A session's options. Forms, the API, `turnwatch run` and the pages are made from this one value.

A new option is a field of `Options`, a column on `Session`, and a field of `SessionView` and of
the settings' `Profile`. Nothing here imports Django.
"""

from sessions_app.options.about import About, Option
from sessions_app.options.checks import require_budget
from sessions_app.options.declared import INHERITED, OPTIONS, POLICIES, Options
from sessions_app.options.resolving import checked, checked_policies, resolve, stated

__all__ = [
    "INHERITED",
    "OPTIONS",
    "POLICIES",
    "About",
    "Option",
    "Options",
    "checked",
    "checked_policies",
    "require_budget",
    "resolve",
    "stated",
]
