"""What the New session form offers before anyone types, and what it says of the choices."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from django.conf import settings
from django.db.models import Q, QuerySet

from sessions_app import catalog, options, sandbox, workspaces
from sessions_app.models import Session
from sessions_app.refusals import Refused
from sessions_app.transitions import OPEN_TURN
from sessions_app.vocabulary import Approvals, Isolation, Sandbox

MAX_SUGGESTED_FOLDERS = 100
MAX_RECENT = 50
# Only the form has this word for `isolation`: a branch in a repository, and else none.
WHERE_POSSIBLE = "auto"
# How several tasks that are queued at once run.
SIDE_BY_SIDE, CHAINED = "together", "chained"


def defaults(profile: str) -> dict[str, Any]:
    """The safe choices, under the profile's."""
    known = settings.TURNWATCH.profiles.get(profile)
    preset = known.options() if known else {}
    boxed = preset.get("sandbox") or (Sandbox.OFF if sandbox.unavailable() else Sandbox.ON)
    # Rules that allow some commands mean that the others are to be asked about.
    unasked = boxed == Sandbox.ON and not preset.get("allow")
    safe = {
        "profile": profile if known else "",
        "isolation": WHERE_POSSIBLE,
        "sandbox": boxed,
        "approvals": Approvals.AUTO if unasked else Approvals.ASK,
    }
    return {name: option.default for name, option in options.OPTIONS.items()} | safe | preset


def isolation_for(chosen: str, workspace: str) -> str:
    if chosen != WHERE_POSSIBLE:
        return chosen
    folder = _folder(workspace)
    return (
        Isolation.BRANCH if folder and _is_repository(workspaces.top_of(folder)) else Isolation.NONE
    )


@dataclass
class Outlook:
    is_new_folder: bool
    is_isolated: bool
    is_sandboxed: bool
    asks: bool
    # Why this machine cannot hold a sandbox.
    no_sandbox: str
    at_work_there: list[Session]
    is_side_by_side: bool = False
    follows: bool = False


def outlook(chosen: dict[str, Any]) -> Outlook:
    workspace = chosen.get("workspace") or ""
    folder = _folder(workspace)
    return Outlook(
        is_new_folder=not workspace,
        is_isolated=isolation_for(chosen.get("isolation") or "", workspace) == Isolation.BRANCH,
        is_sandboxed=chosen.get("sandbox") == Sandbox.ON,
        asks=chosen.get("approvals") != Approvals.AUTO,
        no_sandbox=sandbox.unavailable(),
        at_work_there=_at_work_in(folder) if folder else [],
        is_side_by_side=chosen.get("order") == SIDE_BY_SIDE,
        follows=bool(chosen.get("after")),
    )


def open_sessions() -> QuerySet[Session]:
    roots = Session.objects.filter(state__in=OPEN_TURN, parent=None)
    return roots.only("title").order_by("-created_at", "-id")


def recent(actor: str) -> tuple[str, list[str]]:
    """This person's last model that can still be asked, and the projects of late, theirs first."""
    newest = Session.objects.order_by("-created_at", "-id")
    rows = list(newest.values_list("created_by", "model", "repository")[:MAX_RECENT])
    mine = (model for author, model, _ in rows if author == actor)
    usable = (m for m in mine if m != catalog.DEMO_MODEL and catalog.find_provider(m))
    given = dict.fromkeys(row[2] for row in sorted(rows, key=lambda row: row[0] != actor))
    return next(usable, ""), [folder for folder in given if _folder(folder)]


def folders() -> list[Path]:
    """Under the roots, repositories first. Some people keep them a level down, by owner."""
    found: list[Path] = []
    for root in workspaces.roots():
        with suppress(OSError):
            below = sorted(root.glob("[!.]*/"))[:MAX_SUGGESTED_FOLDERS]
            plain = [folder for folder in below if not _is_repository(folder)]
            found += [root] * _is_repository(root) + below
            found += sorted(git.parent for folder in plain for git in folder.glob("[!.]*/.git"))
    found.sort(key=lambda folder: not _is_repository(folder))
    return [folder for folder in found if str(folder).isprintable()][:MAX_SUGGESTED_FOLDERS]


def _is_repository(folder: Path) -> bool:
    with suppress(OSError):
        return (folder / ".git").exists()
    return False


def _folder(given: str) -> Path | None:
    with suppress(Refused):
        return workspaces.require_workspace(given)
    return None


def _at_work_in(folder: Path) -> list[Session]:
    around = [str(each) for each in (folder, *folder.parents)]
    overlaps = Q(workspace__in=around) | Q(workspace__startswith=f"{folder}/")
    return list(open_sessions().filter(overlaps)[:3])
