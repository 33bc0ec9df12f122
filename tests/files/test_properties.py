"""Whatever is done to the files, the record adds up and gives back the exact bytes."""

import os
import random
import shutil
import subprocess
from uuid import uuid4

import pytest

from sessions_app.files import forking, reading, reverting
from tests.review.repositories import contents

NAMES = [
    *("a", "b.txt", "-rf", "*", ":(top)", " space ", "new\nline", 'quo"te\\', "é", "日本"),
    *("git~1", ".gitattributes", os.fsdecode(b"caf\xe9")),
]
PIECES = [b"line\n", b"crlf\r\n", b"no end", b"\0\1", b"\xff\xfe", b"* text eol=crlf\n", b"\n"]
CALLS = 8
pytestmark = pytest.mark.usefixtures("every_way")


class Mischief:
    def __init__(self, seed, folder):
        self.dice, self.folder = random.Random(seed), folder

    def anything(self):
        operations = [self.write, self.write, self.append, self.overwrite, self.delete]
        operations += [self.rename, self.chmod, self.link, self.nest]
        self.dice.choice(operations if self._files() else [self.write])()

    def write(self):
        self._vacant().write_bytes(self._bytes())

    def append(self):
        if not (path := self._some_file()).is_symlink():
            path.write_bytes(path.read_bytes() + self._bytes())

    def overwrite(self):
        """At the same size, and within the same second."""
        if not (path := self._some_file()).is_symlink():
            path.write_bytes(self.dice.randbytes(path.stat().st_size))

    def delete(self):
        self._some_file().unlink()

    def rename(self):
        moving = self._some_file().rename(self.folder.parent / "moving")
        moving.rename(self._vacant())

    def chmod(self):
        if not (path := self._some_file()).is_symlink():
            path.chmod(path.stat().st_mode ^ 0o111)

    def link(self):
        self._vacant().symlink_to(self.dice.choice([*NAMES, "..", "/nowhere"]))

    def nest(self):
        if (folder := self._some_file().parent) != self.folder:
            subprocess.run(["git", "init", "-q", "--template=", folder], check=True)

    def _bytes(self):
        return b"".join(self.dice.choices(PIECES, k=self.dice.randrange(6)))

    def _files(self):
        return sorted(contents(self.folder))

    def _some_file(self):
        return self.folder / self.dice.choice(self._files())

    def _vacant(self):
        """Whatever is in the way goes, so files and folders take each other's places."""
        path = self.folder.joinpath(*self.dice.choices(NAMES, k=self.dice.randint(1, 3)))
        for step in (*reversed(path.parents), path):
            if step.is_symlink() or step.is_file():
                step.unlink()
        if path.is_dir() and any(path.rglob(".git")):
            return self._vacant()
        shutil.rmtree(path, ignore_errors=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path


def added_up(calls):
    total = {}
    for change in (change for call in calls for change in call.changes):
        old, new = total.get(change.name, (change.old, change.old))
        assert new == change.old
        total[change.name] = (old, change.new)
    return {name: (old, new) for name, (old, new) in total.items() if old != new}


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 16))]
)
def test_calls_add_up_to_the_patch_and_revert_and_fork_give_back_the_bytes(desk, tmp_path, seed):
    session, folder = desk.start()
    mischief = Mischief(seed, folder)
    for _ in range(6):
        mischief.write()
    copy = shutil.copytree(folder, tmp_path / "copy", symlinks=True)
    moments, calls = [], []
    for number in range(CALLS):
        moments.append(contents(folder))
        running = desk.begin(session, command=f"step {number}")
        for _ in range(mischief.dice.randint(1, 4)):
            mischief.anything()
        calls.append(running.end())

    listed = [file.change for file in reading.changes_of(session).files]
    assert added_up(calls) == {change.name: (change.old, change.new) for change in listed}
    apply = ["git", "-c", "core.protectNTFS=false", "apply", "--whitespace=nowarn"]
    subprocess.run(apply, cwd=copy, input=reading.patch_of(session), check=True)
    assert contents(copy) == contents(folder)

    # Into an empty folder, and over one that holds other files.
    for place in (tmp_path / "empty", copy):
        step, fork_id = mischief.dice.randrange(CALLS), uuid4()
        tree = reading.tree_before(calls[step].attempt)
        place.mkdir(exist_ok=True)
        forking.hand_over(session, tree, fork_id)
        assert forking.lay_out(fork_id, tree, place) == []
        assert contents(place) == moments[step]

    for call, moment in zip(reversed(calls), reversed(moments), strict=True):
        if "in the way" in reverting.preview(call.pk).refusal:
            # A repository has taken a file's place, and its .git is not followed.
            for nested in list(folder.rglob(".git")):
                shutil.rmtree(nested)
        if call.changes:
            reverting.revert(call.pk, "pat")
        assert contents(folder) == moment
    assert reading.patch_of(session) == b""
