"""Export and import of a long session, and of one ten times as long."""

from tests.bench.history import measured, ratios
from tests.bench.rig import fill
from tests.support.processes import TURNWATCH

STEPS = 2000


async def export_and_import(rig, runs):
    with rig.stack() as stack:
        fill(stack, ["steps", STEPS, 10 * STEPS])
        sessions = stack.query("Session.objects.order_by('pk').values_list('pk', flat=True)")
        for _ in range(runs):
            usual, tenfold = (_there_and_back(rig, stack, session) for session in sessions)
            figures = {}
            for name in usual:
                figures[f"{name}, {STEPS:,} steps"] = usual[name].cells()
                figures[f"{name}, {10 * STEPS:,} steps"] = tenfold[name].cells()
                figures[f"{name}, ratio"] = ratios(tenfold[name], usual[name], time=11, memory=1.5)
            yield figures


def _there_and_back(rig, stack, session):
    file = rig.folder() / "export.json"
    export = measured([*TURNWATCH, "export", session], stack.env, file)
    with rig.stack() as other:
        restore = measured([*TURNWATCH, "import", file], other.env, file.with_name("log"))
        assert other.query("Part.objects.count()") == stack.query(
            "Part.objects.filter(session=session).count()", session=session
        )
    return {"Export": export, "Import": restore}
