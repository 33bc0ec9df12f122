"""One name sets a session's options, and a subagent's profile can only narrow its rights."""

import json
import re
import subprocess
from itertools import product

import pytest

from dashboard.management.commands import run
from sessions_app import actions, profiles, toolsets
from sessions_app.config.errors import SetupError
from sessions_app.config.loading import read_config, warnings_about
from sessions_app.config.schema import McpServer, Profile
from sessions_app.models import Session, Turn
from sessions_app.refusals import Conflict, Invalid
from sessions_app.tool_names import is_among
from tests.api.conftest import api
from tests.support.processes import TURNWATCH
from tests.support.record import MODEL, OTHER_MODEL, task
from workers.lab import call, reply

__all__ = ["api"]

NIGHT = Profile(model=MODEL, check="make test", deny=["git push"], budget_usd=5, questions=True)
SERVERS = {name: McpServer(command=["true"]) for name in ("a", "b")}


def test_the_api_takes_a_profile_in_place_of_a_model_and_null_turns_its_check_off(api, set_up):
    set_up(profiles={"night": NIGHT})
    session = api.post("/sessions", {"profile": "night", "check": None, "copy": [".env"]}).json()

    shown = [session[name] for name in ("profile", "model", "check", "deny", "copy", "questions")]
    assert shown == ["night", MODEL, None, ["git push"], [".env"], True]


def test_a_repeat_finds_its_session_after_the_profile_was_edited(record, set_up):
    set_up(profiles={"night": NIGHT})
    request = {"actor": "ada", "profile": "night", "idempotency_key": "k"}
    first = actions.create_session(**request)
    set_up(profiles={})

    assert actions.create_session(**request) == first
    with pytest.raises(Conflict):
        actions.create_session(**request, budget_usd=None)


def test_run_has_a_flag_for_each_kind_of_option():
    flags = "Go --no-questions --check-retries 0 --deny rm --deny sudo --sandbox on"
    given = run.Command().create_parser("turnwatch", "run").parse_args(flags.split())
    assert (given.questions, given.check_retries, given.deny) == (False, 0, ["rm", "sudo"])
    assert (given.sandbox, given.isolation, given.tools) == ("on", None, None)


@pytest.mark.slow
def test_run_takes_its_model_from_the_profile_and_its_flags_win(new_stack):
    night = {"model": "gemini/simulated", "check": "false", "deny": ["rm"], "budget_usd": 5}
    stack = new_stack(profiles={"night": night}).start()
    stack.lab.script("", reply("Done."))
    flags = ["--profile", "night", "--check", "", "--deny", "", "--tools", "read", "--json"]

    ran = subprocess.run([*TURNWATCH, "run", "Go.", *flags], env=stack.env, capture_output=True)

    assert ran.returncode == 0, ran.stderr
    session = stack.api.session(json.loads(ran.stdout)["session_id"])
    shown = [session[name] for name in ("model", "check", "deny", "tools", "budget_usd")]
    assert shown == ["gemini/simulated", None, [], ["read"], 5]


def test_a_wrong_option_is_refused_by_its_cause(record, set_up):
    set_up(profiles={"night": NIGHT}, mcp=SERVERS)
    for given, cause in [
        ({"profile": "nite"}, "no profile named 'nite'"),
        ({"isolation": "branch"}, "needs a workspace"),
        ({"fallback_models": ["tset/model"]}, "Did you mean 'test'"),
        ({"after": "00000000-0000-0000-0000-000000000000"}, "no such session"),
        ({"after": "soon"}, "after is not valid"),
        ({"check": "a\0b"}, "holds a NUL"),
        ({"check": "x" * 65_537}, "over 65,536 characters"),
        ({"check_retries": -1}, "from 0 to 100"),
        ({"copy": ["../.env"]}, "inside the workspace"),
        ({"deny": ["rm"] * 501}, "over 500 entries"),
        ({"allow": ["git status; rm"]}, "one plain command"),
        ({"tools": ["raed"]}, 'Did you mean "read"'),
        ({"tools": ["read"], "check": "make"}, "leaves out the shell"),
        ({"tools": ["a__x"], "mcp": ["b"]}, "mcp leaves that server out"),
        ({"mcp": ["c"]}, "unknown MCP server 'c'"),
    ]:
        with pytest.raises(Invalid, match=cause):
            record.start(**given)
    assert not Session.objects.exists()


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("[profiles.p]\nsandbox = true", 'p.sandbox: must be text in quotes: "off" or "on".'),
        ('[profiles.p]\nisolation = "brunch"', 'Did you mean "branch"?'),
        ('[profiles.p]\ninstruction = "x"', 'Did you mean "instructions"?'),
        ('[profiles.p]\nmodel = "sonnet"', 'profiles.p: a model is written "provider/name"'),
        ('[profiles.p]\nworkspace = "app"', 'profiles.p.workspace: "app" must be an absolute'),
        ("[profiles.p]\nbudget_usd = 0", "profiles.p: budget_usd must be a number above zero."),
        ('[profiles.p]\ntools = ["Shell"]', 'Did you mean "shell"?'),
        ('[profiles.p]\ndeny = ["git push *"]', "with no *"),
        ('[profiles.p]\nmcp = ["tracker"]', "unknown MCP server 'tracker'. The settings have none"),
        ('[profiles."a b"]', "a name is"),
        ("[mcp.t]", "mcp.t: needs either a command or a url."),
        ('[mcp.t]\ncommand = "npx x"', "mcp.t.command: must be a list"),
        ('[mcp.a__b]\nurl = "http://a"', "mcp.a__b: a server's name is"),
        ('[mcp.t]\ncommand = ["x"]\nenv = ["A=b"]', "mcp.t.env[0]: takes the name of an env"),
        ('[mcp.t]\ncommand = ["x"]\napi_key_env = "K"', "mcp.t.api_key_env: is for a url."),
        ('[mcp.t]\ncommand = ["x"]\nread_only = ["t__find"]', 'leave off "t__"'),
        ('[sandbox]\nhosts = ["https://a.example"]', "sandbox.hosts[0]: must be"),
        ('[sandbox]\nwritable = ["cache"]', 'sandbox.writable[0]: "cache" must be an absolute'),
    ],
)
def test_wrong_settings_are_refused_by_their_key(tmp_path, written, message):
    (tmp_path / "t.toml").write_text(written)
    with pytest.raises(SetupError, match=re.escape(message)):
        read_config(tmp_path / "t.toml")


def test_a_profile_whose_provider_is_missing_here_is_only_a_warning(tmp_path):
    (tmp_path / "t.toml").write_text('[profiles.p]\nmodel = "anthropic/x"')
    assert warnings_about(read_config(tmp_path / "t.toml"), {}) == [
        "The profile p names the model anthropic/x, whose provider is not set up."
    ]


def child_of(set_up, profile, **parent):
    set_up(profiles={"p": Profile(description="D.", **profile)}, mcp=SERVERS)
    return profiles.for_subagent(Session(**parent), Turn(model=MODEL), "p")


def test_a_child_has_exactly_the_tools_that_both_its_parent_and_its_profile_allow(record, set_up):
    lists = [None, [], ["read"], ["shell", "read", "a__x"], ["a__*", "b__y"]]
    choices = [{"tools": t, "mcp": m} for t, m in product(lists, [None, [], ["a"], ["a", "b"]])]

    def usable(chosen):
        names = ("shell", "read", "a__x", "a__y", "b__x", "b__y")
        return {name for name in names if is_among(name, toolsets.allowed(chosen))}

    for parent, profile in product(choices, choices):
        child = child_of(set_up, profile, **parent)
        assert usable(child) == usable(Session(**parent)) & usable(Session(**profile))
    assert usable(Session(tools=["read"])) == {"read"}
    assert usable(Session(tools=["read"], mcp=["a"])) == {"read", "a__x", "a__y"}
    assert usable(Session(tools=["a__x"], mcp=["a"])) == {"a__x"}


def test_a_profile_cannot_loosen_what_its_parent_is_held_to(record, set_up):
    loose = {"approvals": "auto", "sandbox": "off", "questions": True, "budget_usd": 99.0}
    rules = {"allow": ["git diff", "git", "rm"], "deny": ["curl"], "workspace": "/"}
    held = {"sandbox": "on", "allow": ["git diff", "ls"], "deny": ["git push"], "workspace": "/w"}

    child = child_of(set_up, loose | rules, **held, check_command="make", budget_usd=1)

    assert (child.approvals, child.sandbox, child.questions) == ("ask", "on", False)
    assert (child.allow, child.deny) == (["git diff"], ["git push", "curl"])
    assert (child.workspace, child.budget_usd, child.check) == ("/w", 1, "")


def test_a_profile_can_tighten_and_its_rules_lapse_when_the_parent_is_tightened(record, set_up):
    strict = {"approvals": "ask", "sandbox": "on", "allow": ["git diff"], "model": OTHER_MODEL}
    set_up(profiles={"p": Profile(description="D.", **strict)})
    parent = record.start(approvals="auto")
    record.reply(parent, task("Look", profile="p"))
    [child] = record.children(parent)
    assert {name: getattr(child, name) for name in strict} == strict
    assert "Commands run in a sandbox" in child.system_prompt

    actions.update_session(parent.pk, "ada", approvals="ask")
    assert record.fresh(child).allow == []


@pytest.mark.parametrize(
    ("name", "cause"), [("night", "no subagent profile"), ("alone", "branch of its own")]
)
def test_a_profile_that_is_not_offered_or_cannot_be_met_starts_nothing(record, set_up, name, cause):
    set_up(profiles={"night": NIGHT, "alone": Profile(description="D.", isolation="branch")})
    parent = record.start()
    record.reply(parent, task("Look", profile=name))

    [refused] = record.calls(parent)
    assert (refused.state, record.children(parent)) == ("not_run", [])
    assert cause in refused.explanation


def test_a_named_subagent_cannot_run_a_tool_that_it_lacks_however_it_names_it(rig, set_up, project):
    reviewer = Profile(description="Reads only.", tools=["read"], instructions="Be strict.")
    set_up(profiles={"reviewer": reviewer, "night": NIGHT})
    names = ("shell", "Shell", "functions.shell:0")
    tries = [call(name, command="touch made") for name in names]
    tries += [call("task", description="x", prompt="y"), call("READ", path=".")]
    asked = call("task", description="Review", prompt="pr-child", profile="reviewer")
    above = rig.lab.steps("pr-parent", reply(asked), reply("Done."))
    below = rig.lab.steps("pr-child", reply(*tries), reply("Fine."))

    parent = rig.start("pr-parent", workspace=str(project))
    rig.finish(parent)

    [child] = rig.record.children(parent)
    assert [c.reason or c.state for c in rig.record.calls(child)] == ["unknown_tool"] * 4 + [
        "completed"
    ]
    assert not (project / "made").exists()
    assert (below.requests[0].tools, child.profile) == (["read"], "reviewer")
    assert below.requests[0].system.startswith(above.requests[0].system)
    assert below.requests[0].system.endswith("Be strict.")
    offered = above.requests[0].raw_body.decode()
    assert "reviewer: Reads only." in offered
    assert "night" not in offered
