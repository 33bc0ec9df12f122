"""Finds a project's skills. The prompt has only their names and descriptions."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from sessions_app.instructions.briefing import Skill
from sessions_app.instructions.files import Unreadable, folders_between, name_from, read_inside
from sessions_app.text import clip, storable

FOLDERS = (
    *(".agents/skills", ".claude/skills", ".codex/skills"),
    *(".opencode/skills", ".github/skills", "skills"),
)
MAX_SKILLS = 200
MAX_DESCRIPTION_CHARACTERS = 1024
MAX_FRONT_MATTER_BYTES = 16 * 1024
_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?)\n---[ \t]*(?:\n|\Z)", re.S)
_PLAIN_LINE = re.compile(r"^(name|description):[ \t]+([^\s'\"|>].*)$", re.M)


def find(workspace: Path, top: Path) -> tuple[list[Skill], list[str]]:
    """With a sentence for each that was left out. Of two with one name, the nearer wins."""
    skills: dict[str, Skill] = {}
    problems = []
    for number, path in enumerate(_files(workspace, top)):
        if number == MAX_SKILLS:
            problems.append(f"The project has over {MAX_SKILLS} skills. The rest were left out.")
            break
        try:
            skill = _read(path, workspace, top)
        except Unreadable as why:
            problems.append(f"{name_from(workspace, path)} {why}, so it was left out.")
            continue
        if skill:
            skills.setdefault(skill["name"], skill)
    return [skills[name] for name in sorted(skills)], problems


def _files(workspace: Path, top: Path) -> Iterator[Path]:
    for folder in reversed(folders_between(top, workspace)):
        for name in FOLDERS:
            with suppress(OSError):
                yield from sorted((folder / name).glob("*/SKILL.md"))


def _read(path: Path, workspace: Path, top: Path) -> Skill | None:
    """None for one that only a person may start, as a deployment often is."""
    fields = _front_matter(read_inside(path, top, MAX_FRONT_MATTER_BYTES)[0])
    if fields.get("disable-model-invocation", "").lower() in ("true", "yes"):
        return None
    if not fields.get("description"):
        raise Unreadable("has no description in its front matter")
    return Skill(
        name=clip(fields.get("name") or storable(path.parent.name), 64),
        description=clip(fields["description"], MAX_DESCRIPTION_CHARACTERS),
        path=name_from(workspace, path.resolve()),
    )


def _front_matter(text: str) -> dict[str, str]:
    import yaml  # Most projects have no skills, and start-up time counts.

    if not (found := _FRONT_MATTER.match(text)):
        return {}
    # People write `description: Use when: ...`, which is YAML only as a block.
    block = found[1].replace("\N{NO-BREAK SPACE}", " ")
    for written in (block, _PLAIN_LINE.sub(r"\1: >-\n \2", block)):
        with suppress(yaml.YAMLError, RecursionError):
            loaded = yaml.load(written, yaml.BaseLoader)
            fields = loaded.items() if isinstance(loaded, dict) else ()
            return {k: " ".join(storable(v).split()) for k, v in fields if isinstance(v, str)}
    raise Unreadable("has front matter that is not valid YAML")
