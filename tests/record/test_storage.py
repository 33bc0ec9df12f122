import os

import pytest
from msgspec.structs import replace

from sessions_app import captures, catalog, lifecycle, search
from sessions_app.config.schema import Provider, Tools
from sessions_app.models import RequestBlock, Session
from sessions_app.refusals import Invalid
from sessions_app.values import Exchange, Usage
from tests.support.record import call, reasoning, text


def test_captures_round_trip_and_store_a_growing_history_once(record):
    session, body, sent = record.start(), b"", {}
    for step in range(30):
        body += os.urandom(10_000)
        exchange = Exchange(request_body=body + b"tail", response_head=b"\x00head", status=200)
        sent[record.reply(session, call("read", path=str(step)), exchange=exchange)] = exchange
        record.run_tool(session)
    assert all(captures.load(attempt) == exchange for attempt, exchange in sent.items())
    assert sum(len(block.data) for block in RequestBlock.objects.all()) < 2 * len(body)


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("billing", True),
        ("INVOICE tabl", True),
        ("alembic", True),
        ("schéma", True),
        ("private", False),
        ("billing absent", False),
        ('"billing" OR * :', False),
        ("billing'); --", True),
        ("\x00\ud83d", False),
    ],
    ids=ascii,
)
def test_search_finds_titles_prompts_replies_and_commands(record, query, found):
    session = record.start("Move the invoice tables.", title="Billing")
    record.start("Something else.")
    record.reply(
        session, reasoning("private"), text("Le schéma."), call("shell", command="alembic upgrade")
    )
    assert list(search.matching(Session.objects.all(), query)) == ([session] if found else [])


def test_search_forgets_an_old_title(record):
    session = record.start(title="Billing")
    lifecycle.update_session(session.pk, "ada", title="Payroll")
    assert [
        search.matching(Session.objects.all(), word).count() for word in ("billing", "payroll")
    ] == [0, 1]


@pytest.fixture
def projects(settings, tmp_path):
    (tmp_path / "projects/app").mkdir(parents=True)
    settings.TURNWATCH = replace(
        settings.TURNWATCH, tools=Tools(workspace_roots=[str(tmp_path / "projects")])
    )
    return tmp_path / "projects"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_system_prompt_takes_agents_md_once(record, projects, encoding):
    instructions = projects / "app/AGENTS.md"
    instructions.write_text("Use {tabs}, café.", encoding=encoding)
    session = record.start(workspace=str(projects / "app"))
    instructions.write_text("Changed.")
    assert record.stream(session).plan.request.system.endswith("\nUse {tabs}, café.")


def test_no_link_leads_a_workspace_or_its_instructions_out_of_the_roots(record, projects):
    (projects.parent / "secret").write_text("hunter2")
    (projects / "app/AGENTS.md").symlink_to(projects.parent / "secret")
    (projects / "out").symlink_to(projects.parent)
    assert "hunter2" not in record.start(workspace=str(projects / "app")).system_prompt
    (projects / "loop").symlink_to("loop")
    for outside in (projects / "out", projects / "app/../..", projects / "loop/../out"):
        with pytest.raises(Invalid, match="outside"):
            record.start(workspace=str(outside))


def test_listed_prices_count_the_cache_apart_and_an_unlisted_model_has_none(configure):
    configure(providers={"claude": Provider(protocol="anthropic")})
    usage = Usage(input=1000, cache_read=10_000, cache_write=2000, output=100)
    expected = (1000 * 3 + 10_000 * 0.3 + 2000 * 3.75 + 100 * 15) / 1e6
    assert catalog.cost_of("claude/claude-sonnet-4-5", usage) == pytest.approx(expected)
    assert catalog.context_window("claude/claude-sonnet-4-5") >= 200_000
    assert catalog.cost_of("claude/homemade", usage) is None
