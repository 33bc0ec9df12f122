"""A snapshot is what git would make of the folder, however little of it was looked at."""

import os
import random
import shutil
import subprocess
from uuid import uuid4

import pytest

from sessions_app.files import batches, disk, packing, scanning
from sessions_app.files.store import Store
from tests.files.desk import sh
from tests.files.test_properties import Mischief
from tests.review.repositories import write

pytestmark = pytest.mark.usefixtures("every_way")


@pytest.fixture
def store(projects):
    store = Store(uuid4())
    with batches.kept(store.path):
        yield store


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "folder").mkdir()
    return tmp_path / "folder"


@pytest.fixture(params=["fresh", "settled"])
def at_any_age(request, monkeypatch):
    """A stamp is only trusted once it is old, which here is at the next snapshot."""
    if request.param == "settled":
        monkeypatch.setattr(disk, "TICK_SECONDS", 0)


def names(store, folder, **options):
    return {
        name.decode() for name in store.files_of(scanning.snapshot(store, folder, **options).tree)
    }


def as_git_has_it(folder, scratch):
    shutil.rmtree(scratch, ignore_errors=True)
    subprocess.run(["git", "init", "-q", "--bare", "--template=", scratch], check=True)
    write(scratch, {"info/attributes": "* -text -eol\n"})
    git = ["git", "-c", "core.protectNTFS=false", f"--git-dir={scratch}", f"--work-tree={folder}"]
    subprocess.run([*git, "add", "--all"], check=True)
    return subprocess.check_output([*git, "write-tree"], text=True).strip()


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2))])
def test_each_snapshot_is_the_tree_that_a_new_index_gives(
    store, folder, tmp_path, at_any_age, seed
):
    mischief, dice = Mischief(seed, folder), random.Random(seed)
    mischief.nest = mischief.write
    for _ in range(20):
        for _ in range(dice.randint(1, 5)):
            mischief.anything()
        if dice.random() < 0.3 and (some := sorted(folder.rglob("*"))):
            scanning.snapshot(store, folder, only=bytes(dice.choice(some).relative_to(folder)))
            mischief.anything()
        assert scanning.snapshot(store, folder).tree == as_git_has_it(folder, tmp_path / "git")


def test_files_are_found_where_there_was_nothing_to_follow(store, folder, at_any_age):
    write(folder, {"cache/.gitignore": "*\n", "cache/deep/a": "", "logs/.gitignore": "*.log\n"})
    sh(folder, "mkdir -p empty/deeper; touch logs/a.log; mkfifo pipe")
    assert names(store, folder) == {"logs/.gitignore"}
    sh(folder, "rm pipe; touch pipe empty/deeper/a logs/b.log; touch -d 2001-01-01 empty/deeper")
    assert names(store, folder) == {"logs/.gitignore", "pipe", "empty/deeper/a"}
    sh(folder, "rm -r pipe empty logs/.gitignore; echo .gitignore > cache/.gitignore")
    assert names(store, folder) == {"cache/deep/a", "logs/a.log", "logs/b.log"}


def test_a_folder_that_leaves_and_returns_is_seen_and_a_link_to_it_is_not_entered(
    store, folder, at_any_age
):
    write(folder, {"in/deep/a": "a\n", "b": "b\n"})
    first = scanning.snapshot(store, folder).tree
    sh(folder, "mv in ../out; ln -s ../out in")
    assert names(store, folder) == {"in", "b"}
    sh(folder, "rm in; mv ../out in")
    assert scanning.snapshot(store, folder).tree == first


def test_a_write_in_a_folders_place_loses_none_of_its_files(store, folder, at_any_age):
    write(folder, {"in/a": "a\n"})
    first = scanning.snapshot(store, folder).tree
    assert scanning.snapshot(store, folder, only=b"in").tree == first
    sh(folder, "mv in ../out; echo x > in")
    assert names(store, folder, only=b"in") == {"in"}
    sh(folder, "rm in; mv ../out in")
    assert scanning.snapshot(store, folder).tree == first


def test_an_edit_that_keeps_every_stamp_is_seen(store, folder, monkeypatch):
    """As on a disk whose clock has not ticked."""
    monkeypatch.setattr(disk, "stamp", lambda found: "same")
    for number in range(3):
        write(folder, {"a": f"{number}\n", f"new-{number}": ""})
        tree = scanning.snapshot(store, folder).tree
        assert store.git("cat-file", "blob", f"{tree}:a") == b"%d\n" % number
        assert len(store.files_of(tree)) == number + 2


@pytest.mark.parametrize("device", [None, -1])
def test_a_folder_is_listed_again_unless_its_disk_is_known_to_move_its_time(
    store, folder, monkeypatch, device
):
    monkeypatch.setattr(disk, "TICK_SECONDS", -60)
    write(folder, {"a": "a\n"})
    scanning.snapshot(store, folder)
    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", None)
        assert names(store, folder) == {"a"}
    monkeypatch.setattr(Store, "trusted_device", lambda _: device)
    stamp = disk.stamp
    stamps = {folder.stat().st_ino: stamp(folder.stat())}
    monkeypatch.setattr(disk, "stamp", lambda found: stamps.get(found.st_ino) or stamp(found))
    write(folder, {"b": "b\n"})
    assert names(store, folder) == {"a", "b"}


def test_a_store_that_lacks_its_last_tree_goes_on(store, folder):
    write(folder, {"a": "a\n"})
    scanning.snapshot(store, folder)
    write(folder, {"b": "b\n"})
    lost = scanning.snapshot(store, folder).tree
    (store.path / "objects" / lost[:2] / lost[2:]).unlink()
    write(folder, {"c": "c\n"})
    assert names(store, folder) == {"a", "b", "c"}


@pytest.mark.slow
def test_packing_frees_the_small_files_and_keeps_every_snapshot(store, folder):
    trees = []
    for number in range(20):
        write(folder, {"a": f"{number}\n"})
        trees.append(scanning.snapshot(store, folder).tree)
    packing.pack(store)
    assert list(store.path.glob("objects/??")) == []
    assert [store.git("cat-file", "blob", f"{tree}:a") for tree in trees] == [
        b"%d\n" % number for number in range(20)
    ]
    write(folder, {"b": "b\n"})
    assert len(store.diff(trees[0], scanning.snapshot(store, folder).tree)) == 2
