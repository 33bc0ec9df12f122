"""The fragments of a tree's Changes tab."""

from uuid import UUID

from django.urls import reverse

from dashboard.access.roles import Role
from dashboard.pages import changed_files
from dashboard.pages.changed_files import MAX_FILES, ShownFile
from dashboard.pages.fragments import Fragment, render
from dashboard.pages.session_page import SessionPage
from sessions_app.files import reading
from sessions_app.models import Session
from sessions_app.snapshot import one_moment
from sessions_app.timeline import sessions_for_reading


class ChangesPage:
    """It keeps what it rendered, since a list of hundreds changes far less often than its head."""

    def __init__(self, root_id: UUID, role: Role | None) -> None:
        self._root_id, self._role = root_id, role
        self._revision: int | None = None
        self._shown: tuple[reading.TreeChanges, str] | None = None
        self._files: list[Fragment] = []

    @one_moment()
    def fragments(self) -> list[Fragment]:
        """None at all once the session is gone."""
        root = sessions_for_reading().filter(pk=self._root_id).first()
        if root is None:
            return []
        if root.revision != self._revision:
            self._revision, changes = root.revision, reading.changes_of(root)
            if (changes, root.review) != self._shown:
                self._shown, self._files = (changes, root.review), self._render(root, changes)
        return [SessionPage(root, self._role).header(on_changes=True), *self._files]

    def _render(self, root: Session, changes: reading.TreeChanges) -> list[Fragment]:
        address = reverse("tree-diff", args=[root.pk])
        files = changed_files.in_order(
            ShownFile(file.change, address, (len(file.calls), file.outside))
            for file in changes.files[:MAX_FILES]
        )
        context = {
            "session": root,
            "changes": changes,
            "files": files,
            "folders": changed_files.by_folder(files),
            "unlisted": changes.count - len(files),
        }
        return [
            Fragment(id, render(f"changes/{name}.html", self._role, **context))
            for id, name in (("changes-head", "head"), ("file-list", "list"), ("files", "files"))
        ]
