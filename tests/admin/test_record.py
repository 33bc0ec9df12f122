import io
import json
import re
import zipfile
from itertools import pairwise

import pytest
from django.contrib.contenttypes.models import ContentType
from django.db import connection
from django.test.utils import CaptureQueriesContext

from sessions_app.admin import filters
from sessions_app.admin.base import RecordAdmin
from sessions_app.models import Attempt, Event, Part, Session, Turn
from sessions_app.values import Exchange, Failure
from sessions_app.vocabulary import ErrorKind
from tests.archive.trees import eventful_tree
from tests.support.record import UNAUTHORIZED, call, task, text

MODELS = [Session, Turn, Attempt, Part, Event]
MARKUP = "<img src=x onerror=alert(1)>"
each_model = pytest.mark.parametrize("model", MODELS, ids=lambda model: model.__name__)


def listing(model):
    return f"/admin/sessions_app/{model._meta.model_name}/"


def page_of(row):
    return f"{listing(type(row))}{row.pk}/change/"


def found(client, model, **query):
    return list(client.get(listing(model), query).context["cl"].result_list)


def act(client, action, *sessions):
    data = {"action": action, "_selected_action": [session.pk for session in sessions], "index": 0}
    return client.post(listing(Session), data, follow=True)


def queries_of(client, path):
    with CaptureQueriesContext(connection) as queries:
        assert client.get(path).status_code == 200
    return [query["sql"] for query in queries]


def test_queries_do_not_grow_with_the_rows_and_none_reads_them_all(
    admin_client, record, monkeypatch
):
    monkeypatch.setattr(RecordAdmin, "list_per_page", 3)
    session = record.start()
    record.reply(session, call("read", path="x"))
    paths = [*map(listing, MODELS), *(page_of(model.objects.earliest("pk")) for model in MODELS)]
    ContentType.objects.get_for_models(*MODELS)  # Cached from then on.
    before = [len(queries_of(admin_client, path)) for path in paths]
    for _ in range(3):
        record.run_tool(session)
        record.reply(session, call("read", path=str(_)))
    eventful_tree(record)
    after = [queries_of(admin_client, path) for path in paths]
    assert [len(queries) for queries in after] == before
    ours = [sql for queries in after for sql in queries if "sessions_app_" in sql]
    assert [sql for sql in ours if "DISTINCT" in sql or "LIMIT" not in sql] == []


def test_pages_lead_on_past_what_was_counted(admin_client, record, monkeypatch):
    monkeypatch.setattr(RecordAdmin, "list_per_page", 2)
    eventful_tree(record)
    assert "8 or more" in " ".join(admin_client.get(listing(Event)).text.split())
    assert len(found(admin_client, Event, p=9)) == 2


@each_model
def test_the_record_cannot_be_edited(admin_client, record, model):
    record.reply(record.start(), text("Done."))
    row = model.objects.first()
    paths = [f"{listing(model)}add/", page_of(row), f"{listing(model)}{row.pk}/delete/"]
    assert [admin_client.post(path, {"post": "yes"}).status_code for path in paths] == [403] * 3


@each_model
def test_each_list_has_search_and_the_filters(admin_client, record, model):
    cut = record.start("Survey the ledger")
    record.drop(cut, text("Half"), call("shell", command="ls"))
    record.drop(record.start("Other"), failure=UNAUTHORIZED)
    state = "not_run" if model is Part else "interrupted"
    date = "started_at" if model is Attempt else "created_at"
    for query in ({"q": "ledg"}, {"q": cut.pk}, {"error_kind": "transport"}, {"state": state}):
        rows = found(admin_client, model, **query)
        assert {getattr(row, "session_id", row.pk) for row in rows} == {cut.pk}, query
    assert found(admin_client, model, provider="test")
    assert not found(admin_client, model, provider="tes")
    assert not found(admin_client, model, **{f"{date}__lt": "2020-01-01T00:00:00Z"})


@pytest.mark.parametrize("few", [1, 3, 400])
def test_events_are_found_by_an_error_kind_whether_it_is_rare_or_common(
    admin_client, record, monkeypatch, few
):
    monkeypatch.setattr(filters, "FEW_ROWS", few)
    cut = [record.start(), record.start()]
    for session in cut:
        record.drop(session, text("Half"))
    record.drop(record.start(), failure=UNAUTHORIZED)
    events = found(admin_client, Event, error_kind="transport")
    assert {(event.session, event.type) for event in events} == {
        (session, f"{row}.settled") for session in cut for row in ("attempt", "turn")
    }


@pytest.mark.django_db(transaction=True)  # A query that PostgreSQL refuses ends a transaction.
@pytest.mark.parametrize(
    "query",
    [
        "q=%00",
        "state=%00",
        "p=" + "9" * 30,
        "p=-1",
        "parent=7",
        "id__regex=(",
        "created_at__gte=0001-01-01T00:00:00%2B23:00",
    ],
)
def test_a_bad_query_is_no_server_error(admin_client, record, query):
    record.start()
    assert admin_client.get(f"{listing(Session)}?{query}").status_code in (200, 302, 400)


def test_rows_link_both_ways(admin_client, record):
    session = record.start()
    record.reply(session, task("Survey"))
    [part], [child] = record.calls(session), record.children(session)
    attempt, event = part.attempt, Event.objects.filter(part=part).first()
    chain = [session, attempt.turn, attempt, part, event]
    for one, other in [*pairwise(chain), (session, child)]:
        assert page_of(other) in admin_client.get(page_of(one)).text
        assert page_of(one) in admin_client.get(page_of(other)).text
    assert event in found(admin_client, Event, q=session.pk, part=part.pk)


def test_resume_and_stop_go_through_the_lifecycle_under_the_admins_name(admin_client, record):
    cut, finished = record.start("Cut"), record.start("Finished")
    record.drop(cut, text("Half"))
    record.reply(finished, text("Done."))
    page = act(admin_client, "resume", cut, finished).text
    assert "Resumed 1 session." in page
    assert "“Finished”: There is nothing to resume" in page
    act(admin_client, "stop", cut)
    turn = record.turn(cut)
    assert (turn.trigger, turn.state, turn.stopped_by) == ("resume", "cancelled", "admin")


def test_export_gives_a_file_or_a_zip_of_them(admin_client, record):
    one, two = record.start("One"), record.start("Two")
    assert act(admin_client, "export", one).json()["sessions"][0]["title"] == "One"
    files = zipfile.ZipFile(io.BytesIO(act(admin_client, "export", one, two).content))
    titles = {json.loads(files.read(name))["sessions"][0]["title"] for name in files.namelist()}
    assert titles == {"One", "Two"}


def test_markup_stays_text_on_every_page(admin_client, record):
    session = record.start(MARKUP)
    record.reply(session, text(MARKUP), call(MARKUP, command=f"{MARKUP}\ud83d"))
    record.run_tool(session, MARKUP, summary=MARKUP, diff=MARKUP)
    exchange = Exchange(
        url=MARKUP,
        request_headers={MARKUP: MARKUP},
        request_body=MARKUP.encode(),
        status=400,
        request_id=MARKUP,
        response_head=MARKUP.encode(),
    )
    failure = Failure(ErrorKind.INVALID_REQUEST, MARKUP)
    failed = record.reply(session, failure=failure, exchange=exchange)
    pages = [page_of(row) for model in MODELS[:-1] for row in model.objects.all()]
    for path in [*map(listing, MODELS), *pages, f"{listing(Attempt)}{failed.pk}/capture/"]:
        page = admin_client.get(path).text
        assert (MARKUP in page, "&lt;img src=x" in page) == (False, True), path


def test_a_bad_selection_or_a_search_where_there_is_none_is_no_server_error(admin_client, record):
    record.start()
    chosen = {"action": "stop", "_selected_action": "x"}
    assert admin_client.post(listing(Session), chosen).status_code == 400
    assert admin_client.get("/admin/sessions_app/webhookmessage/?q=word").status_code == 200


@each_model
def test_every_time_names_its_zone(record, admin_client, model):
    record.reply(record.start(), text("Done."))
    for path in (listing(model), page_of(model.objects.first())):
        zones = re.findall(r"\d\d:\d\d:\d\d\.\d{3}( UTC)?", admin_client.get(path).text)
        assert set(zones) == {" UTC"}
