import json

from sessions_app import actions, archive, timeline
from sessions_app.archive.batches import erase
from sessions_app.models import Session
from sessions_app.values import Exchange
from tests.support.record import call, cut_call, reasoning, task, text

EXCHANGE = Exchange(
    url="http://127.0.0.1/v1/chat/completions",
    request_body=b'{"messages": []}',
    status=200,
    request_id="req_1",
    response_head=b'data: {"choices": []}\n\n',
    response_bytes=23,
)


def eventful_tree(record):
    """A tool, a note, a result by call, a drop, a late result, a resume and a final cut."""
    root = record.start("Migrate the billing tables")
    actions.add_note(root.pk, "Use tabs.", "admin")
    record.reply(root, reasoning("Hm."), call("shell", command="make a\0b"), exchange=EXCHANGE)
    record.run_tool(root, "built", exit_code=0)
    record.reply(root, task("Write"), task("Survey"))
    writer, surveyor = record.children(root)
    record.reply(writer, text("Written."))
    record.drop(surveyor, text("The ledger"))
    record.reply(root, text("One dropped."))
    actions.resume(surveyor.pk, "admin")
    record.reply(surveyor, text("Surveyed."))
    record.drop(root, text("Now I"), cut_call("shell"))
    return root


def exported(session):
    return json.loads(archive.export(session.pk))


def moved(session):
    """Exports a tree, deletes it, and imports it again."""
    document = exported(session)
    erase([session.root_id])
    assert not Session.objects.filter(root=session.root_id).exists()
    return archive.restore(document, "importer")


def as_read(root):
    def one(session):
        view = vars(timeline.SessionView.of(session)) | {"updated_at": 0, "last_event_id": 0}
        return view, timeline.read(session)

    return [one(session) for session in Session.objects.filter(root=root.pk).order_by("pk")]
