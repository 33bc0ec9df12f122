"""The system prompt. It is written once and holds no date, so that providers can cache it."""

from pathlib import Path
from typing import NamedTuple

from sessions_app.instructions import skills
from sessions_app.instructions.briefing import Briefing, Skill
from sessions_app.instructions.files import Instructions, Outside, folders_between
from sessions_app.refusals import Invalid
from sessions_app.text import storable

_OPENING = """\
You are a coding agent working unattended in {place}.
Use the tools to look before you change anything, and check your work.
End with a short answer that says what you did and what is left."""
_SKILLS = "Before a task that one of these describes, read that skill and follow it."
_CLONE = "You work in {workspace}, on a branch of your own. You may commit, and cannot push."
_SUBAGENT = "You are a subagent. Your final message is all that your parent will see."


class Prompt(NamedTuple):
    text: str
    briefing: Briefing | None


def compose(
    workspace: Path, top: Path, instructions: str = "", bounds: str = "", is_clone: bool = False
) -> Prompt:
    """`top` is the root of the workspace's repository, or else the workspace."""
    files = Instructions(workspace, top)
    files.add_folders(folders_between(top, workspace))
    if (why := files.unreadable.get("AGENTS.md")) and not isinstance(why, Outside):
        raise Invalid(f"The workspace's AGENTS.md {why}.")
    found, problems = skills.find(workspace, top)
    # A clone's path is its session's alone. Last, it lets a project's sessions share the rest.
    sections = [
        _OPENING.format(place="a private clone of a repository" if is_clone else workspace),
        _section("Skills", _listed(found)),
        *(_section(name, text) for name, text in files.texts.items()),
        _section("Sandbox", bounds),
        _section("Instructions for this session", instructions),
        _section("Workspace", _CLONE.format(workspace=workspace) if is_clone else ""),
    ]
    briefing = Briefing()
    if files.texts:
        briefing["files"] = list(files.texts)
    if found:
        briefing["skills"] = found
    if problems := files.problems + problems:
        briefing["problems"] = problems
    return Prompt(_joined(*sections), briefing or None)


def for_subagent(parent_prompt: str, parent_is_root: bool, instructions: str, bounds: str) -> str:
    """It begins with its parent's, which the provider has cached."""
    own = _section("Sandbox", bounds), _section("Your role", instructions)
    return _joined(parent_prompt, _SUBAGENT if parent_is_root else "", *own)


def _listed(found: list[Skill]) -> str:
    lines = [f"- {skill['name']} ({skill['path']}): {skill['description']}" for skill in found]
    return "\n".join([_SKILLS, *lines]) if lines else ""


def _section(heading: str, text: str) -> str:
    return f"# {heading}\n\n{text.strip()}" if text.strip() else ""


def _joined(*sections: str) -> str:
    return storable("\n\n".join(filter(None, sections)))
