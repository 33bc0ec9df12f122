"""Where a session works, and the system prompt that it gets from there."""

from pathlib import Path
from uuid import UUID

from django.conf import settings

from sessions_app import decoding
from sessions_app.refusals import Invalid
from sessions_app.text import clip, storable

MAX_INSTRUCTION_BYTES = 64 * 1024

_SYSTEM_PROMPT = """\
You are a coding agent working unattended in {workspace}.
Use the tools to look before you change anything, and check your work.
End with a short answer that says what you did and what is left."""


def roots() -> list[Path]:
    return [Path(root).expanduser().resolve() for root in settings.TURNWATCH.tools.workspace_roots]


def scratch_folder(session_id: UUID) -> Path:
    """The folder of a session that was given none."""
    return Path(settings.WORKSPACES_DIR).resolve() / str(session_id)


def require_workspace(given: str) -> Path:
    shown = repr(clip(given, 200))
    try:
        path = Path(given).expanduser()
        if not path.is_absolute() or storable(given) != given:
            raise Invalid(f"The workspace {shown} is not an absolute path.")
        # Twice, since a loop of links stops the first early and may leave a link unresolved.
        path = path.resolve()
        path = path.resolve(strict=path.exists())
        if not any(path.is_relative_to(root) for root in roots()):
            allowed = ", ".join(map(str, roots())) or "none is set"
            raise Invalid(f"The workspace {shown} is outside tools.workspace_roots ({allowed}).")
        if not path.is_dir():
            raise Invalid(f"The workspace {shown} is not an existing folder.")
    except (OSError, RuntimeError, ValueError) as error:
        raise Invalid(f"The workspace {shown} is not a usable path.") from error
    return path


def system_prompt(workspace: Path) -> str:
    prompt = _SYSTEM_PROMPT.format(workspace=workspace)
    instructions = _read_instructions(workspace)
    return storable(f"{prompt}\n\n# AGENTS.md\n\n{instructions}" if instructions else prompt)


def _read_instructions(workspace: Path) -> str:
    try:
        path = workspace / "AGENTS.md"
        if not (path.is_file() and path.resolve(strict=True).is_relative_to(workspace)):
            return ""
        with path.open("rb") as file:
            data = file.read(MAX_INSTRUCTION_BYTES + 1)
        text = decoding.decode(data[:MAX_INSTRUCTION_BYTES], errors="replace").strip()
    except (OSError, RuntimeError) as error:
        raise Invalid("The workspace's AGENTS.md cannot be read.") from error
    except decoding.NotText as error:
        raise Invalid("The workspace's AGENTS.md is a binary file, not text.") from error
    return (
        f"{text}\n[Cut here: read the file for the rest.]"
        if len(data) > MAX_INSTRUCTION_BYTES
        else text
    )
