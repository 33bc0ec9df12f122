"""AGENTS.md, CLAUDE.md and skills."""

import os
import subprocess

import pytest

from sessions_app import workspaces
from sessions_app.instructions import files, nested, prompt, skills
from sessions_app.lifecycle import briefing
from sessions_app.models import Attempt
from sessions_app.timeline import SessionView
from tests.profiles.conftest import put
from tests.support.record import call as record_call
from tests.support.record import text
from workers.lab import call, reply

SKILL = "---\nname: release\ndescription: Cuts a release, café.\n---\nTag it first."


def test_files_are_read_from_the_repositorys_root_down_and_each_once(project):
    put(project.parent, {"AGENTS.md": "Above the repository."})
    put(project, {"AGENTS.md": "Top.", "docs/style.md": "Style.", "secret.md": "No."})
    put(project, {"pkg/CLAUDE.md": "See @../docs/style.md and @../AGENTS.md, not `@../secret.md`."})
    put(project, {"pkg/api/AGENTS.md": "Here.", "pkg/api/v1/AGENTS.md": "Below."})
    (project / "CLAUDE.md").symlink_to("AGENTS.md")
    workspace = project / "pkg/api"

    made = prompt.compose(workspace, workspaces.top_of(workspace))

    names = ["../../AGENTS.md", "../CLAUDE.md", "../../docs/style.md", "AGENTS.md"]
    assert made.briefing == {"files": names}
    assert made.text.endswith("# ../../docs/style.md\n\nStyle.\n\n# AGENTS.md\n\nHere.")


def test_a_repository_around_the_allowed_folders_is_not_read(project, tmp_path):
    put(tmp_path, {".git/HEAD": "", "AGENTS.md": "Private.", "projects/plain/a": ""})
    assert "Private." not in workspaces.system_prompt(tmp_path / "projects/plain")


@pytest.mark.parametrize("newline", ["\r\r\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_files_read_the_same_however_they_were_saved(project, encoding, newline):
    clean = {"CLAUDE.md": "Use tabs.\n\nNo café.", ".claude/skills/r/SKILL.md": SKILL}
    put(project, clean)
    expected = prompt.compose(project, project)
    put(project, {name: it.replace("\n", newline).encode(encoding) for name, it in clean.items()})
    assert prompt.compose(project, project) == expected


def test_what_is_cut_or_left_out_is_a_warning_on_the_session(record, project, tmp_path):
    put(tmp_path, {"key": "hunter2"})
    put(
        project,
        {"AGENTS.md": "word " * 20_000, ".claude/CLAUDE.md": b"\x89PNG\r\n\x1a\n" + bytes(64)},
    )
    put(project, {"skills/bare/SKILL.md": "Just text.", "skills/bad/SKILL.md": "---\na: [\n---"})
    (project / "CLAUDE.md").symlink_to(tmp_path / "key")
    (project / "skills/pipe").mkdir()
    os.mkfifo(project / "skills/pipe/SKILL.md")

    session = record.start(workspace=str(project))

    assert "hunter2" not in session.system_prompt
    assert SessionView.of(session).warnings[2:] == [
        "4 more of the project's files were cut or left out. Details lists them."
    ]
    assert [problem.partition(", so")[0] for problem in session.briefing["problems"]] == [
        "AGENTS.md is over 64 KiB",
        "CLAUDE.md leads out of the project",
        ".claude/CLAUDE.md is a binary file, not text",
        "skills/bad/SKILL.md has front matter that is not valid YAML",
        "skills/bare/SKILL.md has no description in its front matter",
        "skills/pipe/SKILL.md has no description in its front matter",
    ]


def test_all_files_together_have_a_limit(project):
    put(project, {f"{n}.md": f"{n} " * 30_000 for n in range(5)})
    put(project, {"AGENTS.md": " ".join(f"@{n}.md" for n in range(5))})
    made = prompt.compose(project, project)
    assert len(made.text) < files.MAX_TOTAL_CHARACTERS
    assert made.briefing["problems"][0].startswith("4.md is past the limit")


@pytest.mark.parametrize(
    "written",
    [
        "Use when:\xa0asked",
        "Use when: asked",
        '"Use when: asked"',
        ">\n  Use when:\n  asked\nother: [1]",
    ],
)
def test_a_description_is_read_in_each_way_that_people_write_it(project, written):
    put(project, {".agents/skills/ship/SKILL.md": f"---\ndescription: {written}\n---\nBody."})
    [skill], problems = skills.find(project, project)
    assert (skill["name"], skill["description"], problems) == ("ship", "Use when: asked", [])


@pytest.mark.parametrize(("value", "offered"), [("true", 0), ("True", 0), ("false", 1)])
def test_a_skill_that_only_a_person_may_start_is_not_offered(project, value, offered):
    text = f"---\ndescription: Deploys.\ndisable-model-invocation: {value}\n---\nBody."
    put(project, {".claude/skills/deploy/SKILL.md": text})
    found, problems = skills.find(project, project)
    assert (len(found), problems) == (offered, [])


def test_skills_and_nested_files_come_on_demand_and_leave_the_start_alone(rig, project, operator):
    put(project, {".claude/skills/r/SKILL.md": SKILL, ".claude/skills/r/more.md": "More."})
    put(project, {".env": "hunter2", "AGENTS.md": "Top."})
    workspace = project / "pkg"
    put(workspace, {"a/AGENTS.md": "Rule A.", "a/b/CLAUDE.md": "Rule B.", "a/b/f": "x"})
    put(workspace, {"c/AGENTS.md": "Rule C.", "untouched/AGENTS.md": "Rule D."})
    script = rig.lab.steps(
        "",
        reply(call("read", path="a/b/f"), call("skill", name="release")),
        reply(call("read", path="./a"), call("shell", command="cd c && ls")),
        reply(*(call("skill", name="release", file=f) for f in ("more.md", "../../../.env"))),
        reply("Done."),
    )

    session = rig.start(workspace=str(workspace), setup="ls untouched")
    calls = rig.finish(session)

    sent = [request.raw_body.decode() for request in script.requests]
    counts = [[body.count(f"Rule {letter}.") for letter in "ABCD"] for body in sent]
    assert counts == [[0, 0, 0, 0], [1, 1, 0, 0], [1, 1, 1, 0], [1, 1, 1, 0]]
    assert ["Tag it first." in body for body in sent[:2]] == [False, True]
    assert "release (../.claude/skills/r/SKILL.md): Cuts a release" in script.requests[0].system
    assert (calls[-2].output.split("\n")[-1], calls[-1].state) == ("More.", "failed")
    first, last = script.requests[0].body, script.requests[-1].body
    assert (last["messages"][:2], last["tools"]) == (first["messages"], first["tools"])
    details = operator.get(f"/sessions/{session.pk}/given/").text
    for words in ("task, skill", "../AGENTS.md", "a/AGENTS.md, a/b/CLAUDE.md, c/AGENTS.md", "Top."):
        assert words in details


def test_a_nested_link_does_not_lead_out_and_installed_packages_are_not_heard(project, tmp_path):
    put(tmp_path, {"key": "hunter2", "other/AGENTS.md": "hunter2"})
    put(project, {"a/f": "", "node_modules/p/AGENTS.md": "Theirs."})
    (project / "a/AGENTS.md").symlink_to(tmp_path / "key")
    put(project, {"data/secret_key": "hunter2"})
    (project / "a/CLAUDE.md").symlink_to("../data/secret_key")
    (project / "b").symlink_to(tmp_path / "other")

    notes = nested.notes_for(project, ["a/f", "b/f", "node_modules/p", "../..", "\0", "x" * 5000])

    assert [note.rpartition("\n")[2] for note in notes.values()] == [
        "[It leads out of the project.]",
        "[It is a link to a file that is not a document.]",
    ]


def test_a_nested_file_is_given_again_once_it_was_compacted_away(record, project):
    put(project, {"a/AGENTS.md": "Rule A."})
    session, notes = record.start(workspace=str(project)), nested.notes_for(project, ["a"])
    briefing.give(record.lease(session), list(notes.values()))
    carrier = record.reply(session, text("Looking."), record_call("read", path="a"))
    record.run_tool(session)
    assert briefing.not_yet_given(session, notes) == []

    summary = record.stream(session, text("A summary."))
    compaction = {"purpose": "compaction", "summarizes_before": carrier.position + 1}
    Attempt.objects.filter(pk=summary.attempt.pk).update(**compaction)
    summary.end()
    assert briefing.not_yet_given(session, notes) == list(notes.values())


def test_an_isolated_session_is_given_its_clones_files_with_its_own_path_last(rig, project):
    put(project, {"AGENTS.md": "Committed."})
    identity = ["-c", "user.name=a", "-c", "user.email=a@example.com"]
    for command in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "First"]):
        subprocess.run(["git", *command], cwd=project, check=True)
    put(project, {"AGENTS.md": "Not committed."})
    script = rig.lab.script("", reply("Done."))

    session = rig.start(workspace=str(project), isolation="branch", instructions="Add tests.")
    rig.finish(session)

    shared, own = script.requests[0].system.split("# Workspace")
    assert shared.endswith("Committed.\n\n# Instructions for this session\n\nAdd tests.\n\n")
    assert (session.workspace in shared, session.workspace in own) == (False, True)
    assert rig.record.fresh(session).briefing == {"files": ["AGENTS.md"]}
