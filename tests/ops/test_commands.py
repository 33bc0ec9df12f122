import json
import re
import subprocess
import sys

import pytest
from django.core.management import get_commands

from dashboard.cli import COMMANDS, STARTERS
from dashboard.cli.management import OUR_APPS
from tests.support.stack import REPOSITORY, environment_for


def test_help_lists_the_commands_and_touches_no_data_folder(cli):
    assert set(re.findall(r"^  (\S+)  ", cli.output("--help"), re.MULTILINE)) == set(COMMANDS)
    assert not cli.folder.exists()


def test_the_list_has_exactly_the_commands_that_exist():
    ours = [name.replace("_", "-") for name, app in get_commands().items() if app in OUR_APPS]
    assert set(COMMANDS) == {*ours, *STARTERS}


def test_a_commands_help_has_its_own_name_and_none_of_djangos_options(cli):
    text = cli.output("login-link", "--help")
    assert text.startswith("usage: turnwatch login-link")
    assert "--pythonpath" not in text


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["loginlink"], 1, 'There is no command "loginlink". Did you mean "login-link"?'),
        (["up", "--port", "99999"], 2, "--port: must be a number from 0 to 65535"),
        (["up", "--watch", "laptop"], 1, "--watch: must be an address"),
        (["worker", "--concurrency", "0"], 2, "--concurrency: must be a whole number above 0"),
        (["worker"], 1, "The database needs migrating. Run `turnwatch prepare` first."),
        (["export"], 2, "turnwatch export: the following arguments are required"),
    ],
)
def test_a_wrong_command_line_gets_one_line(cli, arguments, status, message):
    assert message in cli.refusal(*arguments, status=status)


@pytest.mark.parametrize("command", ["up", "worker", "token"])
def test_a_wrong_settings_file_stops_any_command_with_one_line(cli, tmp_path, command):
    path = tmp_path / "wrong.toml"
    path.write_text("[runner]\nlease_second = 3")
    line = cli.refusal(command, TURNWATCH_CONFIG=path)
    assert line.endswith('lease_second: there is no such setting. Did you mean "lease_seconds"?')


@pytest.mark.slow
def test_a_new_folder_is_prepared_by_the_first_command_that_needs_it(cli):
    # Another project's variable in the shell changes nothing.
    link = cli.output("login-link", DJANGO_SETTINGS_MODULE="other.settings")
    assert re.fullmatch(r"http://127\.0\.0\.1:8000/\S+\n", link)
    assert cli.refusal("token", "nobody") == "turnwatch: There is no user named 'nobody'."
    assert "No `turnwatch up` is running" in cli.refusal("worker")
    assert "has a fresh heartbeat" in cli.refusal("worker", "--check")


def test_a_damaged_database_is_named_and_left_as_it_is(cli):
    cli.folder.mkdir()
    (database := cli.folder / "turnwatch.sqlite3").write_text("not a database" * 100)
    assert f"{database} cannot be used: file is not a database" in cli.refusal("prepare")
    assert database.read_text() == "not a database" * 100


def test_check_config_prints_the_settings_in_any_locale(cli):
    cli.folder.mkdir()
    (cli.folder / "turnwatch.toml").write_text('tools.workspace_roots = ["/café"]')
    printed = json.loads(cli.output("check-config", PYTHONIOENCODING="ascii"))
    assert printed["tools"] == {"workspace_roots": ["/café"]}


def test_manage_py_runs_djangos_own_commands(cli):
    command = [sys.executable, REPOSITORY / "manage.py", "check", "--fail-level", "WARNING"]
    assert "no issues" in subprocess.check_output(
        command, env=environment_for(cli.folder), text=True
    )


@pytest.mark.slow
def test_a_worker_loads_none_of_the_webs_code(cli):
    program = "import django, sys; django.setup(); import workers.main; print(*sys.modules)"
    env = environment_for(cli.folder, DJANGO_SETTINGS_MODULE="dashboard.worker_settings")
    loaded = set(
        subprocess.check_output([sys.executable, "-c", program], env=env, text=True).split()
    )
    assert "celery" in loaded
    assert not loaded & {"daphne", "twisted", "ninja", "django.contrib.admin", "botocore"}
