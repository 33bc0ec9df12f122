"""Which tools a session has."""

from typing import Any

from sessions_app import tools
from sessions_app.models import Session


def built_in(session: Session) -> dict[str, tools.Tool[Any]]:
    return {name: tool for name, tool in tools.REGISTRY.items() if _has(session, tool)}


def _has(session: Session, tool: tools.Tool[Any]) -> bool:
    if tool.only_with:
        return bool(getattr(session, tool.only_with))
    return tool.is_offered and (session.tools is None or tool.name in session.tools)
