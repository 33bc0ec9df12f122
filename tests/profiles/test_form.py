"""The New session form."""

import subprocess

import pytest

from sessions_app import sandbox
from sessions_app.config.schema import Profile
from sessions_app.models import Session
from tests.support.record import MODEL, OTHER_MODEL

NEW = "/sessions/new/"


@pytest.fixture(autouse=True)
def _sandbox_works(monkeypatch):
    monkeypatch.setattr(sandbox, "unavailable", lambda: "")


def filled(page):
    """What a browser would send."""
    boxes = [i.attributes for i in page.all("input")]
    sent = {i["name"]: i.get("value", "on" * ("checked" in i)) for i in boxes if "name" in i}
    for select in page.all("select"):
        choices = [option.attributes for option in select.all("option")]
        chosen = next((choice for choice in choices if "selected" in choice), choices[0])
        sent[select.attributes["name"]] = chosen["value"]
    return sent


def start(operator, page=None, **typed):
    form = filled((page or operator.get(NEW)).one("main"))
    operator.submit(NEW, 302, **form | {"prompt": "Go."} | typed)
    return Session.objects.latest("created_at")


def test_the_defaults_are_a_branch_in_a_repository_and_the_sandbox_with_no_asking(
    operator, project
):
    identity = ["-c", "user.name=a", "-c", "user.email=a@example.com"]
    for command in (["init", "-q"], [*identity, "commit", "--allow-empty", "-qm", "First"]):
        subprocess.run(["git", *command], cwd=project, check=True)

    empty, in_repository = start(operator), start(operator, workspace=str(project))

    assert (empty.isolation, empty.sandbox, empty.approvals) == ("none", "on", "auto")
    assert (in_repository.isolation, in_repository.repository) == ("branch", str(project))
    assert "Uncommitted work is not included." in operator.get(NEW).one(id="outlook").text


def test_without_a_sandbox_it_asks_first_and_says_why(operator, monkeypatch):
    monkeypatch.setattr(sandbox, "unavailable", lambda: "Install bubblewrap.")
    assert "Install bubblewrap." in operator.get(NEW).one(id="outlook").text
    session = start(operator)
    assert (session.sandbox, session.approvals) == ("off", "ask")


def test_the_last_choices_are_remembered_and_named_on_the_fold(operator):
    start(operator, check="make test", questions="on", fallback_models=f"{OTHER_MODEL}, {MODEL}")

    page = operator.get(NEW)
    again = start(operator, page)

    assert (again.check_command, again.questions) == ("make test", True)
    assert again.fallback_models == [OTHER_MODEL, MODEL]
    assert page.one("main").one("summary").text.startswith("More options: Check · ")


def test_a_profile_fills_the_form_in_and_what_is_then_changed_wins(operator, set_up):
    night = Profile(model=OTHER_MODEL, check="make", questions=True, sandbox="off", deny=["rm"])
    set_up(profiles={"night": night})

    without_scripts = start(operator, profile="night", budget_usd="3")
    changed = start(operator, operator.get(NEW, profile="night"), check="", questions="")

    for session in (without_scripts, changed):
        assert (session.model, session.deny) == (OTHER_MODEL, ["rm"])
        assert (session.sandbox, session.approvals) == ("off", "ask")
    assert (without_scripts.check_command, without_scripts.budget_usd) == ("make", 3)
    assert (changed.check_command, changed.questions, changed.budget_usd) == ("", False, None)


def test_it_suggests_projects_and_warns_of_a_session_at_work_in_one(record, operator, project):
    (project / "pkg").mkdir()
    (project.parent / "a-plain/deep/.git").mkdir(parents=True)
    record.start("Fix tokens", workspace=str(project / "pkg"))

    offered = [o.attributes["value"] for o in operator.get(NEW).one(id="workspaces").all("option")]
    names = [path.removeprefix(f"{project.parent}/") for path in offered]
    assert names == ["app/pkg", "app", "a-plain/deep", "a-plain"]
    warned = ["Fix tokens" in operator.get(NEW, part="outlook", workspace=p).text for p in offered]
    assert warned == [True, True, False, False]


def test_a_mistake_in_the_fold_opens_it(operator):
    form = filled(operator.get(NEW).one("main")) | {"prompt": "Go.", "copy": "/etc/passwd"}
    fold = operator.submit(NEW, 422, **form).one("main").one("details")
    assert "open" in fold.attributes
    assert "inside the workspace" in fold.one(id="id_copy_error").text
