"""Runs one program under bubblewrap, or runs nothing."""

import atexit
import json
import os
import select
import shutil
import signal
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache, partial
from pathlib import Path
from threading import Event
from typing import BinaryIO, assert_never

from sessions_app import scratch
from sessions_app.tools import disk, guardian
from sessions_app.tools.context import ToolError
from sessions_app.tools.process import PYTHON, Ended, guarded, supervise
from sessions_app.tools.sandbox import environment, namespaces, toolchains
from sessions_app.tools.sandbox import layout as layouts
from sessions_app.tools.sandbox.bounds import Bounds
from sessions_app.tools.sandbox.layout import Access, Kind, Layout, Mount, OutOfBounds
from sessions_app.tools.sandbox.proxy import Proxy

_ISOLATION = (
    *("--unshare-all", "--unshare-user", "--cap-drop", "ALL"),
    *("--die-with-parent", "--new-session"),
)
# The sandbox ends with this shell, and takes whatever is left with it. So the shell outlasts TERM,
# which gives the command its moment to tidy up, and it alone can tell that something was left.
_WRAPPER = """\
trap : TERM; exec 3>&2 2>/dev/null; (exec "$@" 2>&3 3>&-); status=$?
kill -0 -1 && printf '\\n[Processes left in the background were stopped.]'; exit $status"""
_NOTHING = ("/bin/sh", "-c", ":")
_START_SECONDS = 30
_OR_ELSE = 'or start a session with sandbox = "off".'

_helper = namespaces.Helper(PYTHON)
atexit.register(_helper.close)
# The programs that have held a sandbox.
_proven: set[str] = set()


class _NotStarted(Exception):
    pass


def run(
    bounds: Bounds,
    on_blocked: Callable[[list[str]], None],
    program: Sequence[str],
    *,
    folder: Path,
    env: Mapping[str, str],
    seconds: float,
    cancelled: Event,
    on_bytes: Callable[[bytes], None],
) -> Ended:
    """Raises `ToolError` if the sandbox could not be built, and then the program has not run."""
    with _or_nothing(bounds):
        proxy = Proxy(bounds.hosts, on_blocked)
        return _run(program, bounds, proxy, folder, env, seconds, cancelled, on_bytes)


def layout_for(bounds: Bounds) -> Layout:
    """For a file tool, which runs only where a command could."""
    with _or_nothing(bounds):
        return layouts.of(bounds)


@contextmanager
def _or_nothing(bounds: Bounds) -> Iterator[None]:
    if cause := unavailable(bounds.open_to_models):
        raise ToolError("no sandbox", f"Nothing was run. {cause}")
    try:
        yield
    except (_NotStarted, OutOfBounds) as error:
        _proven.clear()
        sentence = f"The sandbox could not be built, so nothing was run. {error}"
        raise ToolError("no sandbox", sentence) from error


def unavailable(open_to_models: tuple[Path, ...] = ()) -> str:
    if sys.platform != "linux":
        return f"The sandbox needs Linux. Run the worker on Linux, {_OR_ELSE}"
    if (bubblewrap := _find(open_to_models)) is None:
        return (
            "The sandbox needs bubblewrap, and `bwrap` is not on the worker's PATH. Install it, "
            f"as with `apt install bubblewrap`, {_OR_ELSE}"
        )
    if bubblewrap not in _proven:
        with scratch.folder() as made:
            folder = made.resolve()
            bounds = Bounds(folder, folder / "private", is_a_persons=False, roots=open_to_models)
            try:
                _run(_NOTHING, bounds, Proxy((), len), folder, {}, _START_SECONDS, Event(), len)
            except (_NotStarted, OutOfBounds, OSError) as error:
                return (
                    f"bubblewrap could not start a sandbox on the worker's machine ({error}). It "
                    "must be up to date and allowed to make user namespaces, which containers and "
                    f"Ubuntu's AppArmor forbid by default. See docs/sandbox.md, {_OR_ELSE}"
                )
        _proven.add(bubblewrap)
    return ""


def _find(open_to_models: tuple[Path, ...]) -> str | None:
    return shutil.which("bwrap", path=_trusted(os.environ.get("PATH", os.defpath), open_to_models))


@lru_cache(maxsize=8)
def _trusted(search_path: str, open_to_models: tuple[Path, ...]) -> str:
    """Without a workspace's own `bin`, where a model could put a program of any name."""
    return os.pathsep.join(
        entry
        for entry in search_path.split(os.pathsep)
        if entry.startswith("/") and not toolchains.is_inside(Path(entry), open_to_models)
    )


def _run(
    program: Sequence[str],
    bounds: Bounds,
    proxy: Proxy,
    folder: Path,
    env: Mapping[str, str],
    seconds: float,
    cancelled: Event,
    on_bytes: Callable[[bytes], object],
) -> Ended:
    said = bytearray()

    def hear(data: bytes) -> None:
        said.extend(data[: max(0, 500 - len(said))])
        on_bytes(data)

    with ExitStack() as stack:
        passed = stack.enter_context(ExitStack())
        try:
            layout = layouts.of(bounds)
            options, sources = _mount_options(layout, passed)
            environment.furnish(bounds.private / "home")
        except OSError as error:
            raise _NotStarted(f"{error.filename}: {error.strerror}.") from error
        reports, reporting = _pipe(stack, passed)
        waiting, go = _gate(passed, stack)
        options += [
            "--json-status-fd",
            str(reporting.fileno()),
            "--block-fd",
            str(waiting.fileno()),
        ]
        bubblewrap = [_find(bounds.open_to_models) or "/bin/false", *_ISOLATION, *options]
        stack.callback(_remove, layout.reserved, undone := list[Path]())
        ended = supervise(
            [*bubblewrap, "--chdir", str(folder), "--", "/bin/sh", "-c", _WRAPPER, "sh", *program],
            folder=Path("/"),
            env=environment.variables(env, layout.home) | proxy.variables,
            seconds=seconds,
            cancelled=cancelled,
            on_bytes=hear,
            descriptors=[*sources, reporting.fileno(), waiting.fileno()],
            meanwhile=_attended(passed, reports, go, proxy),
        )
        # bubblewrap reports an exit only for a program that it has started.
        os.set_blocking(reports.fileno(), False)
        has_run = b"exit-code" in (reports.read() or b"")
    if ended.status is not None and ended.status >= 0 and not has_run:
        raise _NotStarted(" ".join(said.decode(errors="replace").split()) or "It gave no reason")
    notes = [f"{path} may not be made in the sandbox, and was removed." for path in undone]
    if proxy.blocked:
        notes.append(
            f"The sandbox blocked {', '.join(proxy.blocked)}. Only a person can allow a host, "
            "under [sandbox] hosts in Turnwatch's settings."
        )
    return Ended(ended.status, False, notes, proxy.blocked)


@contextmanager
def _attended(passed: ExitStack, reports: BinaryIO, go: BinaryIO, proxy: Proxy) -> Iterator[None]:
    """Lets the program start once its proxy listens, and returns once all of it is gone."""
    passed.close()
    with ExitStack() as stack:
        try:
            if not _is_readable(reports.fileno(), _START_SECONDS):
                raise _NotStarted("bubblewrap did not answer.")
            first = json.loads(reports.readline())["child-pid"]
            stack.callback(os.close, handle := os.pidfd_open(first))
            # It is about to leave the guarded session, and only then asks to die with its parent.
            stack.enter_context(guarded(first))
            stack.callback(_end, first, handle)
            stack.callback(os.close, network := os.open(f"/proc/{first}/ns/net", os.O_RDONLY))
        except (ValueError, FileNotFoundError, ProcessLookupError):
            pass  # It has given up, and its output says why.
        else:
            try:
                stack.enter_context(proxy.serving(partial(_helper.socket_in, network)))
            except OSError as error:
                raise _NotStarted(f"Its proxy could not listen: {error}.") from error
            with suppress(BrokenPipeError):
                go.write(b"\n")
        yield


def _end(first: int, handle: int) -> None:
    """The sandbox's first process is the last to go, and the kernel ends the others with it."""
    if _is_readable(handle, 0.02):
        return
    guardian.end_sessions({first})
    with suppress(ProcessLookupError):
        signal.pidfd_send_signal(handle, signal.SIGKILL)
    _is_readable(handle, guardian.KILL_SECONDS)


def _is_readable(descriptor: int, seconds: float) -> bool:
    poll = select.poll()
    poll.register(descriptor, select.POLLIN)
    return bool(poll.poll(seconds * 1000))


def _pipe(reading: ExitStack, writing: ExitStack) -> tuple[BinaryIO, BinaryIO]:
    read, write = os.pipe()
    return (
        reading.enter_context(os.fdopen(read, "rb", buffering=0)),
        writing.enter_context(os.fdopen(write, "wb", buffering=0)),
    )


def _gate(waiting: ExitStack, opening: ExitStack) -> tuple[BinaryIO, BinaryIO]:
    """A pipe whose reader never meets its end, which bubblewrap would take as its cue to start."""
    with ExitStack() as one_way:
        read, write = _pipe(one_way, opening)
        both_ways = os.open(f"/proc/self/fd/{read.fileno()}", os.O_RDWR)
    return waiting.enter_context(os.fdopen(both_ways, "rb", buffering=0)), write


def _mount_options(layout: Layout, passed: ExitStack) -> tuple[list[str], list[int]]:
    options, sources, sealed = ["--proc", "/proc", "--dev", "/dev"], [], ["/"]
    for link in filter(Path.is_symlink, toolchains.SYSTEM):
        options += ["--symlink", str(link.readlink()), str(link)]
    for mount in layout.mounts:
        path = str(mount.path)
        match mount.access:
            case Access.NONE if mount.source.is_dir():
                options += ["--tmpfs", path]
                sealed.append(path)
            case Access.NONE:
                options += ["--ro-bind", os.devnull, path]
            case Access.READ | Access.WRITE:
                sources.append(_opened(mount))
                passed.callback(os.close, sources[-1])
                option = "--bind-fd" if mount.access is Access.WRITE else "--ro-bind-fd"
                options += [option, str(sources[-1]), path]
            case _:
                assert_never(mount.access)
    return options + [word for path in sealed for word in ("--remount-ro", path)], sources


def _opened(mount: Mount) -> int:
    """By descriptor, so that no command that runs meanwhile can put a link in its place."""
    if mount.kind is Kind.PRIVATE and not mount.source.is_dir():
        return disk.open_folder(mount.source, create=True)
    opened = os.open(mount.source, os.O_PATH)
    if os.readlink(f"/proc/self/fd/{opened}") != str(mount.source):  # noqa: PTH115
        os.close(opened)
        raise OutOfBounds(f"{mount.source} now leads elsewhere by a link.")
    return opened


def _remove(reserved: list[Path], removed: list[Path]) -> None:
    for path in filter(os.path.lexists, reserved):
        with suppress(OSError):
            path.unlink()
            removed.append(path)
