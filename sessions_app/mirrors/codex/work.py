"""Joins results to their calls. Commands, scripts and subagents can outlast the call's result."""

from collections import defaultdict
from typing import Any

from sessions_app.mirrors.codex import calls, failures
from sessions_app.mirrors.codex.calls import Result
from sessions_app.mirrors.codex.shapes import Activity, Error
from sessions_app.mirrors.transcripts.lines import row_in
from sessions_app.mirrors.transcripts.story import Call
from sessions_app.values import Failure
from sessions_app.vocabulary import Effect, ErrorKind, ToolState

_IN_BACKGROUND = "goes on in the background"
_ERRORED = "Agent errored: "
_GONE = ("interrupted", "shutdown", "not_found")


class Underway:
    def __init__(self) -> None:
        self.calls: dict[str, Call] = {}
        # Those that have returned while their work goes on, by what a later call names them.
        self._by_handle: dict[str, Call] = {}
        self._by_child: dict[str, list[Call]] = defaultdict(list)
        self._children_by_path: dict[str, str] = {}
        self._returned: set[str] = set()

    def awaits_result(self, call: Call) -> bool:
        return call.call_id not in self._returned

    def announce(self, call: Call, has_returned: bool = False) -> None:
        self.calls[call.call_id] = call
        (self._returned.add if has_returned else self._returned.discard)(call.call_id)

    def returned(self, call_id: str, text: str, at: int) -> None:
        call = self.calls[call_id]
        if not calls.was_stopped(text):  # No request follows a stop.
            self._returned.add(call_id)
        if calls.ends_unfinished(call, text, at):
            return
        result = calls.result_in(text)
        if call.effect == Effect.DELEGATES:
            self._delegated(call, result, at)
        elif handle := calls.handle_of(call):
            self._polled(handle, result, at)
            calls.settle(call, Result(result.output, has_failed=text.startswith(call.name)), at)
        elif call.state:
            # Codex's own account came first. A script may return more than once.
            call.output += result.output if call.name == calls.SCRIPT or not call.output else ""
        elif result.handle:
            call.output, self._by_handle[result.handle] = result.output, call
            call.start_is_unsure = call.start_is_unsure and call.name == calls.SCRIPT
        else:
            calls.settle(call, result, at)
            if call.name in ("wait_agent", "close_agent"):
                self._hear_of_children(call, row_in(text.encode()) or {}, at)

    def leave_running(self, at: int) -> None:
        """The turn has ended by itself. What comes of them later is still filled in."""
        waiting = (call for group in self._by_child.values() for call in group)
        for call in (*self._by_handle.values(), *waiting):
            if not call.state:
                call.state, call.summary, call.ended_at = ToolState.COMPLETED, _IN_BACKGROUND, at

    def child_began(self, activity: Activity) -> None:
        self._children_by_path[activity.agent_path] = activity.agent_thread_id
        call = self.calls.get(activity.id)
        if call and call.effect == Effect.DELEGATES:
            call.child = activity.agent_thread_id

    def child_answered(self, path: str, answer: str, at: int) -> None:
        is_error = answer.startswith(_ERRORED)
        status = {"errored": answer.removeprefix(_ERRORED)} if is_error else {"completed": answer}
        self.child_is(path, status, at)

    def child_is(self, name: str, status: Any, at: int) -> None:
        """`status` is a word, or a word with its text."""
        word, text = next(iter(status.items())) if isinstance(status, dict) else (status, "")
        failure = None
        if word == "errored":
            failure = failures.failure_from(Error(str(text)))
        elif word in _GONE:
            failure = failures.STOPPED
        elif word != "completed":
            return
        elif not str(text or "").strip():
            failure = Failure(ErrorKind.EMPTY)
        for call in self._by_child.pop(self._child_named(name), []):
            calls.settle(call, Result("" if failure else str(text)), at)
            if failure:
                call.state, call.reason = ToolState.DROPPED, failure.kind
                call.summary = failure.message

    def _child_named(self, name: str) -> str:
        """By its id, its path, or the end of its path."""
        known = reversed(self._children_by_path.items())
        return next((child for path, child in known if f"/{path}".endswith(f"/{name}")), name)

    def _delegated(self, call: Call, result: Result, at: int) -> None:
        answer = row_in(result.output.encode())
        if result.output and answer is None and not call.child:
            calls.settle(call, Result(result.output, has_failed=True), at)
            return
        named = (answer or {}).get("agent_id") or (call.input or {}).get("target") or ""
        if named and not call.child:
            call.child = self._child_named(str(named))
        self._by_child[call.child].append(call)

    def _polled(self, handle: str, result: Result, at: int) -> None:
        call = self._by_handle.get(handle)
        if call is None or (call.state and call.summary != _IN_BACKGROUND):
            self._by_handle.pop(handle, None)
            return
        call.output += result.output
        if not result.handle:
            calls.settle(call, Result(call.output, result.exit_code, result.has_failed), at)
            del self._by_handle[handle]

    def _hear_of_children(self, call: Call, answer: dict[str, Any], at: int) -> None:
        if call.name == "close_agent":
            target = str((call.input or {}).get("target"))
            self.child_is(target, answer.get("previous_status"), at)
            self.child_is(target, "shutdown", at)
        elif isinstance(statuses := answer.get("status"), dict):
            for name, status in statuses.items():
                self.child_is(name, status, at)
