"""Every option, with its type, its default and its words."""

from typing import Annotated, Any, Self, get_args, get_type_hints
from uuid import UUID

import msgspec

from sessions_app.options import checks
from sessions_app.options.about import About, Option
from sessions_app.vocabulary import Approvals, Isolation, OnInterrupt, OnSubagentDrop, Sandbox


class Options(msgspec.Struct, kw_only=True):
    profile: Annotated[
        str,
        About(
            "Profile",
            description="A profile from the settings. What is given wins over it.",
            short_label="Profile",
        ),
    ] = ""
    model: Annotated[str, About("Model", description="provider/name")] = ""
    variant: Annotated[str, About("Variant", description="One of the provider's variants.")] = ""
    workspace: Annotated[
        str,
        About(
            "Project workspace",
            description="A folder under workspace_roots. By default, a new one.",
        ),
    ] = ""
    isolation: Annotated[
        Isolation,
        About(
            "Where it works",
            hint="A branch starts from the last commit. Uncommitted work is not included.",
            description="none: it works in the folder itself. branch: in a private clone.",
            choices={
                Isolation.BRANCH: ("On a branch of its own", "A branch of its own"),
                Isolation.NONE: ("In the folder itself", "None"),
            },
            short_label="Isolation",
        ),
    ] = Isolation.NONE
    sandbox: Annotated[
        Sandbox,
        About(
            "Sandbox",
            hint="It keeps commands from your other files and from the network.",
            description="Whether commands are kept from other files and from the network.",
            choices={Sandbox.ON: ("On", "On"), Sandbox.OFF: ("Off", "Off")},
            short_label="Sandbox",
        ),
    ] = Sandbox.OFF
    approvals: Annotated[
        Approvals,
        About(
            "Commands and edits",
            hint="Outside the sandbox, a command can do all that your account can.",
            description="Whether calls that may change something wait for a person.",
            choices={
                Approvals.ASK: ("Ask me first", "Asks first"),
                Approvals.AUTO: ("Run without asking", "Runs without asking"),
            },
            short_label="Approvals",
            is_policy=True,
        ),
    ] = Approvals.ASK
    on_interrupt: Annotated[
        OnInterrupt,
        About(
            "When a reply is cut off",
            hint="Never past a command whose outcome is unknown.",
            description="Who resumes a turn that was cut: a person, or Turnwatch.",
            choices={
                OnInterrupt.ASK: ("Wait for me to resume", "Waits for a person"),
                OnInterrupt.RESUME: ("Resume automatically", "Resumes by itself"),
            },
            short_label="If cut off",
            is_policy=True,
        ),
    ] = OnInterrupt.ASK
    on_subagent_drop: Annotated[
        OnSubagentDrop,
        About(
            "When a subagent drops",
            hint="Either way you can restart it.",
            description="Whether a parent is told of a drop, or waits.",
            choices={
                OnSubagentDrop.REPORT: ("Tell the parent and go on", "Goes on without it"),
                OnSubagentDrop.WAIT: ("Hold the parent for me", "Waits for a person"),
            },
            short_label="On a drop",
            is_policy=True,
        ),
    ] = OnSubagentDrop.REPORT
    budget_usd: Annotated[
        float | None,
        About(
            "Budget in US dollars",
            hint="Covers the whole tree.",
            description="US dollars for the whole tree. There is no limit without it.",
            is_policy=True,
            covers_tree=True,
            check=lambda name, budget: checks.require_budget(budget),
        ),
    ] = None
    copy: Annotated[
        list[str],
        About(
            "Ignored files to copy",
            hint="Such as .env, with commas between. They are copied into its clone.",
            description="Ignored files, such as .env, that are copied into the private clone.",
            short_label="Copies",
            only_for_root=True,
            check=checks.inner_paths,
        ),
    ] = []
    setup: Annotated[
        str,
        About(
            "Setup",
            hint="A command that runs once, before the model starts.",
            description="A command that runs once, before the first request.",
            short_label="Setup",
            only_for_root=True,
            may_be_empty=True,
            check=checks.command,
        ),
    ] = ""
    check: Annotated[
        str,
        About(
            "Check",
            hint="A command, such as make test, that runs when the model stops.",
            description="A command that Turnwatch runs when the model stops.",
            short_label="Check",
            only_for_root=True,
            may_be_empty=True,
            column="check_command",
            check=checks.command,
        ),
    ] = ""
    check_retries: Annotated[
        int,
        About(
            "Retries after a failed check",
            hint="How often a failure goes back to the model.",
            description="How often a failed check goes back to the model.",
            check=checks.retries,
        ),
    ] = 2
    questions: Annotated[
        bool,
        About(
            "The agent may ask me questions",
            description="Whether the model is offered the ask tool.",
            short_label="May ask",
        ),
    ] = False
    fallback_models: Annotated[
        list[str],
        About(
            "Fall back to",
            hint="Models, with commas between. The next is asked when one fails before output.",
            description="Each as provider/name. The next is asked when one fails before output.",
            short_label="Falls back to",
            check=checks.lines,
        ),
    ] = []
    after: Annotated[
        UUID | None,
        About(
            "Start after",
            hint="It waits until that session has completed.",
            description="A session's id. The first turn waits until that one has completed.",
            only_for_root=True,
            column="after_id",
        ),
    ] = None
    instructions: Annotated[
        str,
        About(description="Added to the system prompt.", may_be_empty=True, check=checks.text),
    ] = ""
    allow: Annotated[
        list[str],
        About(
            description="Commands, by their first words, that need no approval.",
            short_label="Allows",
            check=checks.lines,
        ),
    ] = []
    deny: Annotated[
        list[str],
        About(
            description="Commands, by their first words, that are refused.",
            short_label="Denies",
            check=checks.lines,
        ),
    ] = []
    tools: Annotated[
        list[str] | None,
        About(description="The only tools that it has. By default, all.", check=checks.lines),
    ] = None
    mcp: Annotated[
        list[str] | None,
        About(description="The only MCP servers that it has. By default, all.", check=checks.lines),
    ] = None

    @classmethod
    def of(cls, session: object) -> Self:
        return cls(**{name: getattr(session, option.column) for name, option in OPTIONS.items()})

    def columns(self, **instead: Any) -> dict[str, Any]:
        """As plain values, by the names of the session's columns."""
        return {option.column: self._plain(name) for name, option in OPTIONS.items()} | instead

    def shown(self, **instead: Any) -> dict[str, Any]:
        """As plain values, by the options' own names. Empty text is None."""
        values = {name: self._plain(name) for name in OPTIONS}
        return {name: None if value == "" else value for name, value in values.items()} | instead

    def _plain(self, name: str) -> Any:
        return msgspec.to_builtins(getattr(self, name), builtin_types=[UUID])


def _declared(name: str, hint: object) -> Option:
    kind, about = get_args(hint)
    return Option(name, kind, getattr(Options(), name), about)


OPTIONS = {
    name: _declared(name, hint)
    for name, hint in get_type_hints(Options, include_extras=True).items()
    if name in Options.__struct_fields__
}
POLICIES = {name: option for name, option in OPTIONS.items() if option.about.is_policy}
# What a subagent takes from its parent. Its model is that of the turn that started it.
INHERITED = [
    name
    for name, option in OPTIONS.items()
    if not option.about.only_for_root and name not in ("model", "variant")
]
