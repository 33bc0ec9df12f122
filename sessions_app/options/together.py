"""Checks on options that need the tools or the shell's parser, which are slow to import."""

from collections.abc import Collection

from sessions_app import rules, tool_names, tools
from sessions_app.options.declared import Options
from sessions_app.refusals import Invalid
from sessions_app.text import clip


def require_consistent(chosen: Options, servers: Collection[str]) -> None:
    tool_names.require_known(chosen.tools, chosen.mcp, servers)
    for name in ("allow", "deny"):
        for rule in getattr(chosen, name):
            if "*" in rule or not rules.words_of(rule):
                raise Invalid(
                    f"{name} takes the first words of one plain command, with no *, "
                    f'such as "git push". {clip(rule, 80)!r} is not that.'
                )
    if chosen.tools is not None and not any(map(tools.is_command, chosen.tools)):
        for name in ("setup", "check"):
            if getattr(chosen, name):
                raise Invalid(f"{name} runs a command, and tools leaves out the shell.")
