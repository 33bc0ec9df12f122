import re

import pytest
from prometheus_client.parser import text_string_to_metric_families

from sessions_app.vocabulary import EventType
from tests.support.record import MODEL, call, text


def test_the_openapi_document_describes_what_is_really_sent(api, record):
    session = record.start()
    record.reply(session, text("Done."))
    document, sent = api.get("/openapi.json").json(), api.get(f"/sessions/{session.pk}").json()
    shapes = document["components"]["schemas"]
    assert set(shapes["SessionDetail"]["properties"]) == set(sent)
    assert set(shapes["TurnView"]["properties"]) == set(sent["turns"][0])
    assert document["components"]["securitySchemes"]["token"]["scheme"] == "bearer"


def test_the_reference_page_has_every_route_and_loads_nothing_from_elsewhere(api, client):
    page = api.get("/docs").text
    for path, operations in api.get("/openapi.json").json()["paths"].items():
        assert all(f"{method.upper()} {path}</h2>" in page for method in operations)
    assert re.findall(r'(?:src|href)="(?:https?:)?//', page) == []
    assert set(re.findall(r'href="#(\w+)"', page)) <= set(re.findall(r'id="(\w+)"', page))
    assert client.get("/api/v1/docs").url == "/login/?next=/api/v1/docs"


def test_metrics_count_the_record_as_the_pages_would(api, record):
    record.reply(record.start(), text("Done."))
    record.drop(record.start(), text("Half"))
    record.reply(record.start(approvals="ask"), call("shell", command="make"))
    record.lapse(record.start())
    record.start()
    samples = {
        (sample.name.removeprefix("turnwatch_"), *sorted(sample.labels.values())): sample.value
        for family in text_string_to_metric_families(api.client.get("/metrics").text)
        for sample in family.samples
    }
    expected = {
        ("up", "database"): 1,
        ("up", "sweeper"): 0,
        ("sessions", "completed"): 1,
        ("sessions", "unresponsive"): 1,
        ("sessions", "running"): 0,
        ("attention", "interrupted"): 1,
        ("waiting_turns", "approval"): 1,
        ("queue_depth",): 1,
        ("last_hour_attempts", "interrupted", MODEL, "transport"): 1,
        ("last_hour_tokens", "input", MODEL): 2000,
        ("last_hour_cost_usd", MODEL): pytest.approx(0.009),
    }
    assert {key: samples.get(key) for key in expected} == expected


def test_the_reference_explains_every_event_and_every_field_of_an_answer(api):
    page = api.get("/docs")
    explained = {event.type for event in page.context["events"] if event.meaning}
    assert explained == {*EventType, "delta"}
    assert all(f">{name}<" in page.text for name in explained)
    shapes = page.context["shapes"]
    assert [f"{name}.{f.name}" for name, fields in shapes for f in fields if not f.notes] == []
    session = api.get("/openapi.json").json()["components"]["schemas"]["SessionDetail"]
    assert "unresponsive" in session["properties"]["status"]["description"]
