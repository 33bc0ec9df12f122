import subprocess
from random import Random

import pytest

from sessions_app import commands, lifecycle, rules, told
from tests.support.record import call, task

ALLOW = ["git status", "head", "make test", "echo"]


@pytest.mark.parametrize(
    "line",
    [
        "git status | head",
        "git status -s && make test || echo 'it failed; $(sorry)'",
        "(git status; echo)\n\nhead -n 3 *.py  # then; this",
        "make test 2>&1 | head -5",
        'make test >/dev/null 2> /dev/null; ! g"it" sta\\tus',
        "echo 'two\nlines' \"naïve\"",
    ],
)
def test_a_line_is_allowed_when_each_of_its_commands_is(line):
    assert rules.allows(ALLOW, line)


@pytest.mark.parametrize(
    "line",
    [
        *("", "# nothing", "git status | sh", "git statusx", "git", "./git status", "make"),
        *("echo $(rm a)", 'echo "`rm a`"', "echo $HOME", "echo <(rm a)", "echo {a,b}", "echo $'a'"),
        *("echo > a", "echo >/dev/null a", "echo >/dev/null/../a", "head < a", "echo >&a"),
        *("echo -v 'a[$(rm a)]'", "echo;" * 501),
        *("PATH=. git status", "A=b; echo", "echo() { rm a; }; echo", "for a in b; do echo; done"),
        *("echo 'open", "echo &&", "echo a#; rm a", "echo \\\nrm a", "echo\rrm a", "echo\0"),
        *("head <<EOF\n$(rm a)\nEOF", "echo\n\\rm a", "echo \ud800", "echo " + "a" * 10_000),
    ],
    ids=lambda line: ascii(line[:40]),
)
def test_what_is_not_listed_or_not_certain_is_never_allowed(line):
    assert not rules.allows(ALLOW, line)


def test_bash_runs_just_the_commands_that_were_read_with_certainty(tmp_path):
    pieces = [*"aab    ;;|&\n\n()'\"\\#!=$`{}<>2-", "&&", "||", " a ", " b ", "2>&1", ">/dev/null"]
    random = Random(15)
    lines = {"a" + "".join(random.choices(pieces, k=random.randint(2, 9))) for _ in range(6000)}
    read = {line: found for line in sorted(lines) if (found := commands.certain(line))}
    assert len(read) > 200
    # With no PATH, every command goes to the handler, which says what it was given.
    script = """PATH=/none
command_not_found_handle() { printf -v said '%s\\1' "$@"; printf '%s\\2' "${said//$'\\n'/N}" >&3; }
for line; do (eval "$line"; wait) 3>&1 >/dev/null | /bin/cat; printf '\\3'; done"""
    chosen = list(read)[:: len(read) // 200]
    ran = subprocess.run(["bash", "-c", script, "-", *chosen], cwd=tmp_path, capture_output=True)
    for line, said in zip(chosen, ran.stdout.decode().split("\3")[:-1], strict=True):
        expected = {"".join(f"{word}\1" for word in each).replace("\n", "N") for each in read[line]}
        assert set(said.split("\2")[:-1]) <= expected, line
    assert ran.stdout.count(b"\2") > 200
    assert list(tmp_path.iterdir()) == []


DENY = ["git push", "rm -rf", "curl"]


@pytest.mark.parametrize(
    "line",
    [
        *("true && git push", "git status\ngit push -f", "(git push) &", "echo $(git push)"),
        *("if true; then git push; fi", "f() { git push; }", "A=b git push", "/usr/bin/git push"),
        *("git -C app --no-pager push", "'git' pu\\sh", "git \\\n push", "git >/dev/null push"),
        *("sudo -u ada env A=b git push", "ls | xargs git push", "time git push", "$GIT push"),
        *("bash -lc 'cd a; git push'", 'sh -c "git push $1"', "eval 'git push'", "git $WHAT"),
        *("sh <<EOF\ngit push\nEOF", "git push; echo 'open", "git {push,origin}", "ls\n\\git push"),
        *("rm -fr a", "rm a -r -f", "find . -exec curl {} ;", "a | b | c\ngit push"),
        *("poetry run git push", "pnpm exec git push", "git submodule foreach git push"),
        *("trap 'git push' EXIT", "watch 'git push'", "su ada -c 'git push'", "command git push"),
        *("git submodule foreach 'git push'", "echo git push | sh", "git --no-pager $WHAT"),
        "echo " + "a" * 20_000 + "; git push",
    ],
    ids=lambda line: ascii(line[:40]),
)
def test_a_denied_command_is_found_wherever_it_stands(line):
    assert rules.denying(DENY, line) in DENY


@pytest.mark.parametrize(
    "line",
    [
        *("git stash push", "git commit -m 'git push'", "echo git push", "git log --grep push"),
        *("git pushy", "rm -r a", "$PYTHON -m pytest", "git -C $APP status", "# git push"),
        *('git --no-pager diff "$file"', "command -v curl", "find . -name curl", "uv add curl"),
        *("npm install curl", "if command -v curl; then ls; fi", "echo curl; sh build.sh"),
        "cat > notes <<EOF\ngit push\nEOF",
    ],
)
def test_a_mention_is_not_denied(line):
    assert rules.denying(DENY, line) is None


def shell(command):
    return call("shell", command=command)


def test_rules_and_grants_together_spare_the_approval(record):
    session = record.start(approvals="ask", allow=["head"])
    record.reply(
        session, shell("head a"), shell("git status"), shell("git status | head"), shell("ls")
    )
    record.run_tool(session)
    lifecycle.approve(record.calls(session)[1].pk, "ada", always=True)
    record.run_tool(session)
    record.run_tool(session)
    assert [c.state for c in record.calls(session)] == [*["completed"] * 3, "awaiting_approval"]


@pytest.mark.parametrize("approvals", ["auto", "ask"])
def test_deny_wins_and_the_model_is_told(record, approvals):
    session = record.start(approvals=approvals, allow=["git", "true"], deny=["git push"])
    record.reply(session, shell("true && git push"), shell("git push"), shell("git status"))
    assert [c.state for c in record.calls(session)] == ["not_run", "not_run", "running"]
    said = told.call_result(record.calls(session)[0])
    assert said.startswith('Not run: the rule "git push" denies it. It had no effect.')


def test_a_line_too_long_to_judge_is_not_run(record):
    session = record.start(deny=["git push"])
    record.reply(session, shell("#" * (rules.MAX_JUDGED_CHARACTERS + 1)))
    assert "too long for the deny rules" in told.call_result(record.calls(session)[0])


def test_deny_wins_over_a_grant_and_holds_for_subagents(record):
    root = record.start(approvals="ask", deny=["git push"])
    record.reply(root, shell("git log"), shell("git push"), task("Publish"))
    lifecycle.approve(record.calls(root)[0].pk, "ada", always=True, prefix="git")
    record.run_tool(root)
    (child,) = record.children(root)
    record.reply(child, shell("git push"))
    assert [record.calls(root)[1].state, record.calls(child)[0].state] == ["not_run"] * 2
    assert isinstance(record.advance(child), lifecycle.Ask)
