"""Which tools a session has. Its model is offered these, and can call no other."""

from typing import Any

from django.conf import settings

from sessions_app import tool_names, tools
from sessions_app.instructions.briefing import Skill
from sessions_app.models import Session
from sessions_app.options import Options
from sessions_app.tools import skill
from sessions_app.vocabulary import Effect


def allowed(chosen: Session | Options) -> list[str]:
    return tool_names.spelled_out(chosen.tools, chosen.mcp, settings.TURNWATCH.mcp)


def built_in(session: Session) -> dict[str, tools.Tool[Any]]:
    found = {name: tool for name, tool in tools.REGISTRY.items() if _has(session, tool)}
    if skill.TOOL.name in found:
        found[skill.TOOL.name] = skill.tool_for(skills_of(session))
    return found


def skills_of(session: Session) -> list[Skill]:
    skills: list[Skill] = (session.briefing or {}).get("skills", [])
    return skills


def servers(chosen: Session | Options) -> list[str]:
    """The MCP servers of which it may have a tool."""
    named = set(map(tool_names.server_of, allowed(chosen)))
    return [name for name in settings.TURNWATCH.mcp if name in named]


def effect_of(name: str) -> Effect:
    """Only the operator can say that an MCP tool reads. A server's own hints are not trusted."""
    server_name = tool_names.server_of(name)
    server = settings.TURNWATCH.mcp.get(server_name)
    if server and any(name == tool_names.of(server_name, tool) for tool in server.read_only):
        return Effect.READS
    return tools.effect_of(name)


def _has(session: Session, tool: tools.Tool[Any]) -> bool:
    is_listed = session.tools is None or tool.name in session.tools
    if tool is skill.TOOL:
        return is_listed and bool(skills_of(session))
    if tool.only_with:
        # To switch the option on is to ask for its tool.
        return bool(getattr(session, tool.only_with))
    return is_listed
