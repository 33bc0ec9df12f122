import pytest

from sessions_app.mirrors.claude_code.commands import plainly_writes


@pytest.mark.parametrize(
    "command",
    [
        "echo x >> log",
        "cd app && echo y >a",
        "ls && rm -f d",
        "git commit -m 'a'",
        "sed -i s/a/b/ n",
    ],
)
def test_a_command_that_plainly_writes(command):
    assert plainly_writes(command)


@pytest.mark.parametrize(
    "command",
    [
        *("", "tail -f notes", "git status", "sleep 50", "ls 2>&1", "echo y > /dev/null"),
        *("grep 'a > b' notes", 'echo "a; rm b"', r"echo a \> b", "ls # > b", "[[ a > b ]]"),
        *("echo $((2 > 1))", "cat <<E\n> b\nE", "echo rm a", "rmate a", "git merge-base a b"),
    ],
)
def test_any_other_is_left_in_doubt(command):
    assert not plainly_writes(command)
