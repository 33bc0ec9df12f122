"""What a session's model is given for its next request: its instructions and its tools."""

import asyncio
from pathlib import Path

from sessions_app import profiles, toolsets
from sessions_app.instructions import nested
from sessions_app.instructions.briefing import Briefing
from sessions_app.lifecycle import Lease, briefing
from sessions_app.models import Part, Session
from sessions_app.tools import task
from sessions_app.vocabulary import Purpose
from workers import mcp, tools
from workers.database import Access


async def equip(session: Session, lease: Lease, database: Access) -> tools.Toolset:
    """What the request offers, and all that its reply may call. `session` is brought up to date."""
    stored = session.system_prompt, session.briefing
    if not session.system_prompt:
        composed = await asyncio.to_thread(briefing.compose, session)
        session.system_prompt, session.briefing = composed
    toolset = built_in(session)
    given = Briefing() if session.briefing is None else session.briefing.copy()
    given.pop("servers", None)
    if servers := toolsets.servers(session):
        remote, given["servers"] = await mcp.offer(servers, toolsets.allowed(session), len(toolset))
        toolset |= remote
    session.briefing = given or None
    if (session.system_prompt, session.briefing) != stored:
        await database.write(briefing.store, lease, session.system_prompt, session.briefing)
    return toolset


def built_in(session: Session) -> dict[str, tools.Offered]:
    toolset: dict[str, tools.Offered] = {**toolsets.built_in(session)}
    if task.TOOL.name in toolset:
        toolset[task.TOOL.name] = task.offering(profiles.subagents())
    return toolset


async def give_nested_instructions(
    session: Session, call: Part, lease: Lease, database: Access
) -> None:
    """Only for the model's own calls: setup and the check touch nothing on its behalf."""
    is_the_models = call.attempt.purpose == Purpose.REPLY
    if is_the_models and (paths := nested.paths_named(call.name, call.input or {})):
        workspace = Path(session.workspace)
        notes = await asyncio.to_thread(nested.notes_for, workspace, paths)
        if notes and (texts := await database.read(briefing.not_yet_given, session, notes)):
            await database.write(briefing.give, lease, texts)
