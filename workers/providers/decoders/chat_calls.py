"""Tells which call a Chat fragment belongs to, though servers omit, reuse and repeat both keys."""

import json
from typing import Any

from msgspec import Struct

from workers.providers import arguments
from workers.providers.assembler import Assembler, OpenPart
from workers.providers.wire_json import Json, dig


class Function(Struct):
    name: str | None = None
    arguments: str | Json | None = None


class Fragment(Struct):
    index: int | None = None
    id: str | None = None
    function: Function | None = None
    extra_content: Any = None


class Calls:
    def __init__(self, assembler: Assembler) -> None:
        self._out = assembler
        self._key_of: dict[OpenPart, int] = {}
        self._by_index: dict[int | None, OpenPart] = {}
        self._by_id: dict[str, OpenPart] = {}

    def take(self, fragment: Fragment) -> None:
        function = fragment.function or Function()
        name, given = function.name or "", function.arguments
        text = json.dumps(given) if isinstance(given, dict) else given or ""
        call = self._owner(fragment, name, text)
        if call is None and not (fragment.id or name or text):
            return
        key = len(self._key_of) if call is None else self._key_of[call]
        call = self._out.call(key, fragment.id, name)
        self._key_of[call] = key
        # A fragment with no index belongs to the latest call.
        self._by_index[fragment.index] = self._by_index[None] = call
        if fragment.id:
            self._by_id[fragment.id] = call
        if not _repeats(call, text):
            self._out.add_arguments(call, text)
        signature = dig(fragment.extra_content, "google", "thought_signature")
        if isinstance(signature, str):
            self._out.sign(key, {"signature": signature})

    def _owner(self, fragment: Fragment, name: str, text: str) -> OpenPart | None:
        at_index = self._by_index.get(fragment.index)
        if fragment.id:
            known = self._by_id.get(fragment.id)
            if at_index and at_index.draft.call_id == fragment.id:
                known = at_index
            if known:
                # Some servers give all their calls one id, and tell them apart by index.
                fresh = name and at_index is None and not _repeats(known, text)
                return None if fresh or _starts_another(known, name, text) else known
            if at_index and at_index.draft.call_id:
                return None
        if at_index is None or _starts_another(at_index, name, text):
            return None
        return at_index


def _finished(call: OpenPart) -> Json | None:
    if call.pieces and call.pieces[-1].rstrip()[-1:] in ("}", ""):
        return arguments.whole(call.content)
    return None


def _repeats(call: OpenPart, text: str) -> bool:
    again = arguments.whole(text) if call.pieces and text.lstrip().startswith("{") else None
    return again is not None and again == _finished(call)


def _starts_another(call: OpenPart, name: str, text: str) -> bool:
    if not name or not call.draft.name:
        return False
    if name != call.draft.name:
        return True
    opens = text.lstrip().startswith("{")
    return opens and bool(_finished(call)) and not _repeats(call, text)
