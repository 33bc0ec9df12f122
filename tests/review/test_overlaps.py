import pytest

from sessions_app import actions
from sessions_app.review import overlaps
from tests.review.repositories import commit, make_repository, write

LINES = "1\n2\n3\n4\n5\n6\n"


@pytest.mark.slow
def test_reviews_are_said_to_conflict_where_their_merges_would(projects, source, isolate, record):
    commit(source, {"a.txt": LINES})
    roots = {}
    for title, folder, files in [
        ("top", source, {"a.txt": LINES.replace("1", "one")}),
        ("top too", source / "src", {"../a.txt": LINES.replace("1", "uno")}),
        ("bottom", source, {"a.txt": LINES.replace("6", "six")}),
        ("apart", source, {"b.txt": ""}),
        ("elsewhere", make_repository(projects / "other"), {"a.txt": ""}),
    ]:
        session, workspace = isolate(folder, title=title)
        write(workspace, files)
        actions.look_at_files(session.pk)
        roots[title] = record.fresh(session)

    found = overlaps.among(roots.values())

    assert found.keys() == {roots[title].pk for title in ("top", "top too", "bottom")}
    assert [(each.title, each.paths, each.conflicts) for each in found[roots["top"].pk]] == [
        *(("top too", ["a.txt"], True), ("bottom", ["a.txt"], False))
    ]
    actions.keep(roots["top"].pk, "olive", merge=True)
    previews = [actions.preview_keep(roots[title].pk) for title in ("top too", "bottom")]
    assert [preview.in_the_way for preview in previews] == [["a.txt"], []]
