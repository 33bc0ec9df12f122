"""`Session.briefing`: what its model was given, beside the system prompt itself."""

from typing import TypedDict

MAX_PROBLEMS_SHOWN = 3


class Skill(TypedDict):
    name: str
    description: str
    # Of its SKILL.md, from the workspace, with no link in it.
    path: str


class Server(TypedDict):
    tools: list[str]
    # A sentence, if it is down or some of its tools could not be offered.
    fault: str


class Briefing(TypedDict, total=False):
    """Empty entries are left out."""

    # The instruction files in the system prompt, from the workspace.
    files: list[str]
    skills: list[Skill]
    # A sentence for each file that was cut or left out.
    problems: list[str]
    # By name, as of the session's last request.
    servers: dict[str, Server]


def warnings(briefing: Briefing | None) -> list[str]:
    given = briefing or Briefing()
    faults = (server["fault"] for server in given.get("servers", {}).values())
    problems = given.get("problems", [])
    if len(problems) > MAX_PROBLEMS_SHOWN:
        more = len(problems) - MAX_PROBLEMS_SHOWN + 1
        rest = f"{more} more of the project's files were cut or left out. Details lists them."
        problems = [*problems[: MAX_PROBLEMS_SHOWN - 1], rest]
    return [*problems, *filter(None, faults)]
