"""Where a session works, and the system prompt that it gets from there."""

import os
from pathlib import Path
from uuid import UUID

from django.conf import settings

from sessions_app.instructions import prompt
from sessions_app.refusals import Invalid
from sessions_app.text import clip, storable


def roots() -> list[Path]:
    named = [Path(root).expanduser().resolve() for root in settings.TURNWATCH.tools.workspace_roots]
    demo = demo_folder()
    return [*named, demo] if os.path.isdir(demo) else named  # noqa: PTH112  It never raises.


def demo_folder() -> Path:
    """Holds the repositories that the demo has made."""
    return Path(settings.WORKSPACES_DIR).resolve() / "demo"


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


def top_of(workspace: Path) -> Path:
    """The root of its repository, or the workspace itself. Never above the allowed folders."""
    allowed, own = roots(), Path(settings.WORKSPACES_DIR).resolve()
    if workspace.is_relative_to(own):
        allowed = [own.joinpath(*workspace.relative_to(own).parts[:1])]
    folders = [f for f in (workspace, *workspace.parents) if any(map(f.is_relative_to, allowed))]
    return next((folder for folder in folders if os.path.lexists(folder / ".git")), workspace)


def system_prompt(workspace: Path) -> str:
    return prompt.compose(workspace, top_of(workspace)).text
