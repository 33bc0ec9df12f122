"""The skill tool. It reaches skills above the workspace too, which `read` does not."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from sessions_app.instructions.briefing import Skill
from sessions_app.instructions.files import Unreadable, read_inside
from sessions_app.text import clip
from sessions_app.tools.context import Context, ToolError, system_text
from sessions_app.tools.output import Output
from sessions_app.tools.tool import Arguments, Tool
from sessions_app.values import ToolResult
from sessions_app.vocabulary import Effect

MAX_SKILL_BYTES = 1024 * 1024


class ReadSkill(Arguments, frozen=True):
    """Read one of the skills that the system prompt lists, or another file in its folder."""

    name: Annotated[str, Meta(min_length=1)]
    file: Annotated[str, Meta(description="From the skill's folder. By default, the skill.")] = ""


def read_skill(skills: list[Skill], call: ReadSkill, context: Context) -> ToolResult:
    paths = {skill["name"]: skill["path"] for skill in skills}
    if call.name not in paths:
        asked, known = clip(call.name, 80), clip(", ".join(paths), 2000)
        raise ToolError("no such skill", f'There is no skill "{asked}". There are: {known}.')
    # Not resolved: if the folder has become a link since, what it leads to is outside this.
    path = Path(os.path.normpath(context.workspace / paths[call.name]))
    wanted = path.parent / system_text(call.file, "path") if call.file else path
    if path.is_relative_to(context.workspace):
        context.locate(str(wanted))  # It refuses what the sandbox hides.
    try:
        text, is_whole = read_inside(wanted, path.parent, MAX_SKILL_BYTES)
    except Unreadable as why:
        raise ToolError("cannot be read", f"{clip(str(wanted), 300)} {why}.") from None
    output = Output(lambda text: None, context.memory.keep_output)
    output.add(
        f"[{wanted}{'' if is_whole else ', its first MiB'}]\n{text}".encode(errors="replace")
    )
    output.flush()
    return ToolResult(True, output.text(), "read", path=output.name)


def tool_for(skills: list[Skill]) -> Tool[ReadSkill]:
    return replace(TOOL, run=partial(read_skill, skills))


TOOL = Tool("skill", ReadSkill, effect=Effect.READS, subject="name", only_with="briefing")
