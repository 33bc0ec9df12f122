"""Spares a clone's first snapshot from compressing every file anew."""

from contextlib import suppress
from uuid import UUID

from sessions_app.files import disk, git
from sessions_app.files.store import EMPTY_TREE, Store


def seed(root_id: UUID, objects: str, commit: str) -> None:
    """Copies a commit's contents from the person's own objects, which are taken on trust.

    The snapshot still reads each file, so it is the same if this fails.
    """
    if len(commit) != len(EMPTY_TREE):
        return
    store, env = Store(root_id), {"GIT_ALTERNATE_OBJECT_DIRECTORIES": objects}
    small = f"--filter=blob:limit={disk.MAX_KEPT_BYTES + 1}"
    with suppress(git.GitFailed, OSError), store.locked():
        ids = store.git("rev-list", "--objects", small, f"{commit}^{{tree}}", env=env)
        (store.path / "objects/pack").mkdir(exist_ok=True)
        store.git("pack-objects", "--quiet", "--window=0", "objects/pack/pack", input=ids, env=env)
        state = store.state()
        state.is_seeded = True
        store.save(state)
