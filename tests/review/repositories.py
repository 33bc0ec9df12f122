"""Real repositories, and a way to tell whether anything in one has changed."""

import os
import subprocess

_PERSON = ["-c", "user.name=Pat", "-c", "user.email=pat@example.com"]
_ALONE = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_OPTIONAL_LOCKS": "0"}


def try_git(folder, *words):
    return subprocess.run(
        ["git", *_PERSON, "-c", "protocol.file.allow=always", *words],
        cwd=folder,
        env={"PATH": os.environ["PATH"], **_ALONE},
        capture_output=True,
    )


def git(folder, *words):
    done = try_git(folder, *words)
    assert done.returncode == 0, done.stderr
    return os.fsdecode(done.stdout).strip()


def write(folder, files):
    """None deletes a file."""
    for name, content in files.items():
        path = folder / name
        if content is None:
            path.unlink()
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)


def commit(folder, files, message="Change something"):
    write(folder, files)
    git(folder, "add", "--force", "--", *files)
    git(folder, "commit", "--quiet", "--message", message)


def make_repository(folder, files=None):
    folder.mkdir(parents=True, exist_ok=True)
    git(folder, "init", "--quiet", "--template=", "--initial-branch=main")
    usual = {".gitignore": ".env\nbuild/\n", "a.txt": "a\n", "b.txt": "b\n", "src/c.txt": "c\n"}
    commit(folder, files or usual, "Begin")
    return folder


def contents(folder, with_git=False):
    """Each file's bytes and whether it may be run, or a link's target."""
    return {
        str(path.relative_to(folder)): (
            path.readlink() if path.is_symlink() else (path.read_bytes(), os.access(path, os.X_OK))
        )
        for path in folder.rglob("*")
        if (path.is_symlink() or path.is_file())
        and (with_git or ".git" not in path.relative_to(folder).parts)
    }


def changed_on(folder, branch, since="main"):
    return git(folder, "diff", "--name-only", "-z", "--no-renames", since, branch).split("\0")[:-1]
