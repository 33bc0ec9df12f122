import os
import pty
import select
import signal
import subprocess
from contextlib import closing

import pytest
from django.core.management import CommandError, call_command

from dashboard.terminal.screen import harmless
from tests.support.client import MODEL, parts
from tests.support.processes import TURNWATCH
from tests.support.waiting import PATIENCE_SECONDS, wait_until
from workers.lab import call, gate, http_error, reply


class Terminal:
    """`turnwatch run` on a pseudo-terminal."""

    def __init__(self, stack, prompt, *options):
        self._master, slave = pty.openpty()
        command = [*TURNWATCH, "run", prompt, "--model", MODEL, *options]
        env = stack.env | {"NO_COLOR": "1", "TERM": "dumb"}
        self.process = subprocess.Popen(command, env=env, stdin=slave, stdout=slave, stderr=slave)
        self._slave, self._unread = slave, b""

    def expect(self, text):
        """Returns what came before it."""

        def has_come():
            if select.select([self._master], [], [], 0)[0]:
                self._unread += os.read(self._master, 65536)
            return text.encode() in self._unread

        wait_until(has_come, lambda: f"{text!r} in {self._unread!r}")
        before, _, self._unread = self._unread.partition(text.encode())
        return before.decode()

    def session_id(self):
        self.expect("/sessions/")
        return self.expect("/")

    def type(self, line):
        os.write(self._master, f"{line}\n".encode())

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self._master)
        os.close(self._slave)


def test_control_characters_and_direction_marks_are_spelled_out():
    assert harmless("a\x1b[2J\x07\x9b\r\u202e\tb\né") == "a\\x1b[2J\\x07\\x9b\\r\\u202e\tb\né"


@pytest.mark.slow
def test_without_a_model_it_says_how_to_get_one(db):
    with pytest.raises(CommandError, match="No model is set up"):
        call_command("run", "Hello")


def test_only_the_reply_goes_to_stdout(stack):
    stack.lab.script(
        "piped-run",
        http_error(503),
        reply("Looking.", call("shell", command="exit 2")),
        reply("[bold]Done\x1b[2J"),
    )
    options = ["--model", MODEL, "--approvals", "auto", "--workspace", "."]
    done = stack.cli("run", "-", *options, input="piped-run", cwd=stack.workspace())
    assert done.stdout == "Looking.\n[bold]Done\\x1b[2J\n"
    for line in (
        "The provider is unavailable.",
        "> shell: exit 2",
        "failed (exit 2)",
        "Completed.",
    ):
        assert line in done.stderr


def test_a_turn_that_fails_exits_with_its_cause(stack):
    stack.lab.script("refused-run", http_error(401))
    done = stack.cli("run", "refused-run", "--model", MODEL, status=1)
    assert done.stderr.endswith("Failed. The provider did not accept the credentials.\n")


def test_a_terminal_is_asked_for_approvals_and_ctrl_c_stops_the_session(stack):
    calls = [reply(call("shell", command=f"echo {word}")) for word in ("one", "two", "three")]
    stack.lab.script("asking-run", *calls, reply("Still ", gate("asking-run"), "going"))
    with closing(Terminal(stack, "asking-run")) as terminal:
        session = terminal.session_id()
        for word, answer in (("one", "y"), ("two", "n Not that.")):
            assert f"command: echo {word}" in terminal.expect("y = yes")
            terminal.type(answer)
        terminal.expect("y = yes")
        stack.api.post(f"/tool-calls/{parts(stack.api.session(session), 'tool')[-1]['id']}/approve")
        terminal.expect("Still")
        terminal.process.send_signal(signal.SIGINT)
        assert terminal.process.wait(PATIENCE_SECONDS) == 130
    stopped = stack.api.session(session)
    one, two, three = parts(stopped, "tool")
    assert (one["output"], two["reason"], three["state"]) == ("one\n", "denied", "completed")
    assert ("Not that." in two["told"], stopped["status"]) == (True, "cancelled")


@pytest.mark.slow
def test_it_says_so_when_no_worker_is_alive(new_stack):
    idle = new_stack()
    with closing(Terminal(idle, "Hello")) as terminal:
        terminal.expect("No worker is alive")
        terminal.process.terminate()
        assert terminal.process.wait(PATIENCE_SECONDS) == 130
    assert idle.query("Session.objects.get().state") == "cancelled"
