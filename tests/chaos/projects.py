"""The people's repositories, and a view of files that owes nothing to Turnwatch's snapshots."""

import hashlib
import os
import shutil
from pathlib import Path

from tests.review.repositories import git, make_repository, write

COMMITTED = {"notes.txt": "Notes\n", "old.txt": "Old\n", "src/app.py": "print()\n"}
UNCOMMITTED = {"src/app.py": "print('a person is at work here')\n"}
SESSIONS_FOR_A_SOURCE = 400


class Projects:
    """Isolated sessions share a few sources. Any other session has a checkout to itself."""

    def __init__(self, folder, sessions):
        self._folder = folder
        self._template = make_repository(folder / "template", COMMITTED)
        write(self._template, UNCOMMITTED)
        count = 1 + sessions // SESSIONS_FOR_A_SOURCE
        self.sources = [self.copy(f"source-{number}") for number in range(count)]

    def copy(self, name):
        return shutil.copytree(self._template, self._folder / name)


def version_of(content, is_executable=False):
    blob = hashlib.sha1(b"blob %d\0%s" % (len(content), content)).hexdigest()
    return f"{'100755' if is_executable else '100644'} {blob}"


def versions_of(texts):
    return {name: version_of(text.encode()) for name, text in texts.items()}


def files_in(folder):
    found = {}
    for parent, folders, names in os.walk(folder):
        folders[:] = set(folders) - {".git"}
        for path in (Path(parent, name) for name in names):
            version = version_of(path.read_bytes(), os.access(path, os.X_OK))
            found[str(path.relative_to(folder))] = version
    return found


def files_at(repository, commit):
    rows = (row.split() for row in git(repository, "ls-tree", "-r", commit).splitlines())
    return {path: f"{mode} {blob}" for mode, _, blob, path in rows}


def difference(before, after):
    pairs = {path: (before.get(path, ""), after.get(path, "")) for path in before | after}
    return {path: (old, new) for path, (old, new) in pairs.items() if old != new}
