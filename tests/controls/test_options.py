"""A session's options are declared once, and resolved in one place."""

import json
from dataclasses import fields

import pytest
from msgspec.structs import replace

from dashboard.api import schemas
from dashboard.management.commands import run
from dashboard.pages.forms import SettingsForm
from sessions_app import actions, archive, options
from sessions_app.config.schema import Profile
from sessions_app.lifecycle import validation
from sessions_app.models import Session
from sessions_app.refusals import Conflict, Invalid
from sessions_app.timeline import SessionView
from tests.controls.props import family
from tests.support.record import MODEL, OTHER_MODEL

PROFILE = {"model": OTHER_MODEL, "approvals": "auto", "on_interrupt": "resume", "budget_usd": 5}


def test_what_is_given_wins_over_the_profile_and_that_over_the_defaults(record, settings):
    settings.TURNWATCH = replace(settings.TURNWATCH, profiles={"night": Profile(**PROFILE)})
    session = actions.create_session(actor="ada", profile="night", approvals="ask", budget_usd=None)

    assert (session.model, session.on_interrupt) == (OTHER_MODEL, "resume")
    assert (session.approvals, session.budget_usd) == ("ask", None)
    assert session.on_subagent_drop == "report"


def test_the_api_gives_only_what_was_sent():
    body = schemas.NewSession(model=MODEL, workspace=None, title=None, budget_usd=None, check=None)
    assert body.given() == {"model": MODEL, "budget_usd": None, "check": ""}


@pytest.mark.parametrize(
    ("profile", "cause"),
    [
        ({"aprovals": "auto"}, "no setting named 'aprovals'"),
        ({"approvals": "yes"}, "ask, auto"),
        ({"budget_usd": "5"}, "budget_usd is not valid"),
        ({"budget_usd": 0}, "above zero"),
    ],
)
def test_a_bad_value_is_refused_by_its_name_in_any_layer(profile, cause):
    for layers in ((profile, {}), ({}, profile)):
        with pytest.raises(Invalid, match=cause):
            options.resolve(*layers)


def test_every_option_reaches_everything_that_takes_or_shows_one(record):
    root, child = family(record, on_interrupt="resume", on_subagent_drop="wait", budget_usd=5)
    flags = run.Command().create_parser("turnwatch", "run").parse_args(["Go."])
    places = [
        ["profile", *Profile.__struct_fields__],
        [field.name for field in fields(SessionView)],
        schemas.NewSession.model_json_schema()["properties"],
        vars(flags),
    ]
    columns = {option.column for option in options.OPTIONS.values()}

    assert [options.OPTIONS.keys() - set(place) for place in places] == [set()] * len(places)
    assert columns <= {column.attname for column in Session._meta.fields}
    assert columns - {"after_id"} <= json.loads(archive.export(root.pk))["sessions"][0].keys()
    for changes in (SettingsForm().fields, schemas.SessionChanges.model_fields):
        assert set(changes) == {"title", *options.POLICIES}
    assert options.Options.of(child) == options.Options.of(record.fresh(root))


def test_a_key_that_version_1_stored_still_finds_its_session(record, api):
    body, key = {"model": MODEL, "prompt": "Go.", "budget_usd": 2}, {"Idempotency-Key": "k"}
    first = api.post("/sessions", body, **key).json()
    stored_then = "5aa2983cd974acb54a3e7e8bc0519008cb9734801581ba78eb4722e6f6ef4565"
    Session.objects.update(request_digest=stored_then)

    assert api.post("/sessions", body, **key).json().get("id") == first["id"]


@pytest.mark.parametrize("say", [actions.submit_prompt, actions.add_note])
def test_only_so_many_prompts_or_notes_wait_in_one_session(record, monkeypatch, say):
    monkeypatch.setattr(validation, "MAX_WAITING", 2)
    session = record.start()
    for _ in range(2):
        say(session.pk, "More.", "ada")
    with pytest.raises(Conflict, match="are waiting in this session already"):
        say(session.pk, "More.", "ada")
