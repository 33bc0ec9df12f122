import asyncio
import sys

import pytest
from django.db.migrations.recorder import MigrationRecorder
from msgspec.structs import replace

from sessions_app import checkup
from sessions_app.config.schema import McpServer
from workers import checkup as remote
from workers.lab import Lab, reply


def test_a_provider_is_sent_a_real_request_and_a_fault_names_its_setting():
    with Lab() as lab:
        script = lab.script("Say OK.", reply("OK."))
        provider = replace(lab.provider(), models=["simulated"])
        found = asyncio.run(remote.check_provider("lab", provider))
        assert (found.condition, len(script.requests)) == ("ok", 1)
        keyless = replace(provider, api_key_env="UNSET_KEY")
        found = asyncio.run(remote.check_provider("lab", keyless))
        assert (found.condition, found.sentence.endswith("key in UNSET_KEY.")) == ("fault", True)
    found = asyncio.run(remote.check_provider("lab", provider))
    assert (found.condition, "`base_url`" in found.sentence) == ("fault", True)


def test_an_mcp_server_that_does_not_start_is_a_fault():
    found = asyncio.run(remote.check_mcp_server("tracker", McpServer(command=["/bin/false"])))
    assert (found.condition, "`command` in [mcp.tracker]" in found.sentence) == ("fault", True)


@pytest.mark.skipif(sys.platform != "linux", reason="There is no sandbox to mend elsewhere.")
def test_missing_programs_are_faults_with_their_remedies(db, monkeypatch, tmp_path):
    assert {each.condition for each in checkup.of_this_machine()} == {"ok"}
    monkeypatch.setenv("PATH", str(tmp_path))
    *_, git, sandbox = checkup.of_this_machine()
    assert (git.condition, "Install git." in git.sentence) == ("fault", True)
    assert (sandbox.condition, "install bubblewrap" in sandbox.sentence) == ("fault", True)


def test_a_database_that_lacks_a_migration_is_a_fault(db):
    MigrationRecorder.Migration.objects.filter(app="sessions_app").delete()
    found = checkup.check_database()
    assert (found.condition, "Run `turnwatch prepare`." in found.sentence) == ("fault", True)


@pytest.mark.slow
def test_the_command_exits_1_only_for_a_fault(new_stack):
    stack = new_stack()
    stack.lab.script("Say OK.", *[reply("OK.")] * 20)
    printed = stack.cli("doctor").stdout
    assert "ok       Provider anthropic: simulated answered." in printed
    assert "skipped  Redis" in printed
    stack.env["REDIS_URL"] = f"unix://{stack.path}/none.sock"
    assert "fault    Redis" in stack.cli("doctor", status=1).stdout

    del stack.env["REDIS_URL"]
    stack.folder.database.rename(whole := stack.path / "whole.sqlite3")
    stack.folder.database.write_text("This is no database. " * 100)
    printed = stack.cli("doctor", status=1).stdout
    whole.replace(stack.folder.database)
    assert f"fault    Database: {stack.folder.database} cannot be used: file is not a" in printed
    assert "restore a backup" in printed
