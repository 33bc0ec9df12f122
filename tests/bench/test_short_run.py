"""The benchmark still fits the product. Nothing here is timed."""

import asyncio

import pytest

from tests.bench import idle, report, sharing
from tests.bench.report import AtMost
from tests.bench.rig import Rig
from tests.bench.streams import stream


@pytest.mark.slow
def test_both_readers_get_every_chunk_on_a_seeded_record_that_passes_the_audit(tmp_path):
    async def run(rig):
        async with rig.turnwatch(seed=["sessions", 60]) as turnwatch:
            for reader in (turnwatch, turnwatch.through_pages()):
                assert len((await stream(reader, sessions=2, chunks=5)).latencies) == 10
            assert turnwatch.stack.query("Session.objects.count()") == 64
            turnwatch.stack.audit()

    with Rig(tmp_path) as rig:
        asyncio.run(run(rig))


@pytest.mark.slow
def test_the_scenarios_of_sharing_run_to_their_end(tmp_path):
    async def run(rig):
        (controls,) = [run async for run in sharing.controls(rig, 1, sessions=2, presses=2)]
        assert controls["Stop"]["Sessions busy to the end"] == 2
        (tree,) = [run async for run in sharing.beside_a_tree(rig, 1, fan_out=(2, 2), samples=1)]
        assert tree["Subagents in the tree"][""] == 6

    with Rig(tmp_path) as rig:
        asyncio.run(run(rig))


@pytest.mark.slow
def test_an_idle_tab_stays_live_while_it_is_measured(tmp_path):
    async def run(rig):
        (figures,) = [run async for run in idle.with_a_tab_open(rig, 1, seconds=1)]
        assert list(figures["Of one core (%)"]) == ["Overview", "Session"]

    with Rig(tmp_path) as rig:
        asyncio.run(run(rig))


def test_the_report_gives_medians_and_names_a_miss():
    runs = [{"p99": {"ms": ms, "ratio": AtMost(ms / 100, 0.25)}} for ms in (10, 900, 30)]
    assert report.table(runs).splitlines()[-1] == "| p99 | 30 | 0.30 (MISSED: 0.25) |"
