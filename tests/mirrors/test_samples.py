"""Files that the real opencode wrote."""

import pytest

from sessions_app import importing
from sessions_app.models import Session
from tests.mirrors.made import findings_of, load, outline, parts_of, turns_of
from tests.support.shared import shared_path

pytestmark = pytest.mark.usefixtures("audited")

RETRIED = "completed: (interrupted[not_run]) completed[completed] completed"
RAN_THEN_CUT = "completed: interrupted[completed]"
PARENT = "completed: completed[dropped] completed"
PARENT_RESUMED = f"{PARENT}; completed: completed[completed] completed"
CLEAN = "completed: completed[completed] completed"
EXPECTED = {
    "v1/export-a.json": RETRIED,
    "v1/export-b.json": f"{RAN_THEN_CUT} completed[completed] completed",
    "v1/export-c-child.json": "aborted: aborted",
    "v1/export-c-parent.json": "aborted: aborted[dropped]",
    "v1/export-c-stream.json": "aborted: aborted",
    "v1/export-c-tool.json": "aborted: aborted[interrupted]",
    "v1/export-clean.json": CLEAN,
    "v1/export-d-child-resumed.json": f"interrupted:{' (interrupted)' * 6}; completed: completed",
    "v1/export-d-child.json": f"interrupted:{' (interrupted)' * 5} interrupted",
    "v1/export-d-parent-resumed.json": PARENT_RESUMED,
    "v1/export-d-parent.json": PARENT,
    "v1/export-e-reasoning.json": "failed: failed",
    "v1/export-h500.json": "failed: failed",
    "v1/rest/messages-while-streaming.json": "aborted: aborted",
    "v1/rest/session-messages.json": RETRIED,
    "v2/export-a.json": RETRIED,
    "v2/export-b-anthropic.json": f"{RAN_THEN_CUT} completed",
    "v2/export-c-child-service.json": "aborted:",
    "v2/export-c-child.json": "aborted:",
    "v2/export-c-parent-service.json": "aborted: aborted[dropped]; completed: completed",
    "v2/export-c-parent.json": "aborted:",
    "v2/export-c-stream-service.json": "aborted: (aborted); completed: completed",
    "v2/export-c-stream.json": "aborted:",
    "v2/export-c-tool-service.json": "aborted: aborted[interrupted]; completed: completed",
    "v2/export-c-tool.json": "aborted:",
    "v2/export-clean.json": CLEAN,
    "v2/export-d-child.json": f"interrupted:{' (interrupted)' * 9} interrupted",
    "v2/export-d-parent-resumed.json": PARENT_RESUMED,
    "v2/export-d-parent.json": PARENT,
    "v2/export-e-reasoning.json": "failed: failed",
    "v2/export-g.json": "aborted:",
    "v2/export-h429.json": "completed: completed",
    "v2/export-h500.json": "failed: failed",
    "v2/messages-2.0.12-dropped-stream.jsonl": RETRIED.removesuffix(" completed"),
    "v2/rest/messages-c-stream-after-restart.json": "aborted: aborted",
    "v2/rest/messages-c-tool-after-restart.json": "aborted: aborted[interrupted]",
    "v2/rest/session-export.json": RETRIED,
    "v2/rest/session-messages.json": RETRIED,
}


def sample(name):
    return load(shared_path(f"opencode/samples/{name}").read_bytes())


@pytest.mark.parametrize(("name", "expected"), EXPECTED.items())
def test_a_sample_imports_to_its_true_states_in_our_words(name, expected):
    session = sample(name)
    assert outline(session) == expected
    shown = repr(turns_of(session))
    for words in (
        "ECONNRESET",
        "Connection reset",
        "verbose: true",
        "Tool execution",
        "mock error",
    ):
        assert words not in shown
    assert ("ran twice" in findings_of(session)) == (name == "v1/export-b.json")


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    "family",
    [
        "v1/export-c-{}.json",
        "v1/export-d-{}.json",
        "v2/export-d-{}.json",
        "v2/export-c-{}-service.json",
    ],
)
def test_a_dropped_subagent_is_linked_in_either_order(family, order):
    loaded = {role: sample(family.format(role)).pk for role in ["parent", "child"][::order]}
    parent, child = (Session.objects.get(pk=loaded[role]) for role in ("parent", "child"))
    assert (child.parent, child.root, child.depth) == (parent, parent, 1)
    assert [(call.state, call.child_id) for call in parts_of(parent, "tool")] == [
        ("dropped", child.pk)
    ]
    assert "dropped_subagent" in parent.attention


def test_every_form_of_one_session_is_one_mirror():
    names = ["v2/rest/session-messages.json", "v2/export-a.json", "v2/rest/session-export.json"]
    paths = [shared_path(f"opencode/samples/{name}") for name in [*names, names[0]]]
    ids = {each.session_id for path in paths for each in importing.import_file(path, "tester")}
    assert [(s.pk, s.title) for s in Session.objects.all()] == [(*ids, "Case a")]
