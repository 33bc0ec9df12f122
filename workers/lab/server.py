"""The lab's routes: read a request, judge it as the real provider would, and play its answer."""

import asyncio
import logging
from collections.abc import Mapping
from functools import partial
from typing import Any

import msgspec
from aiohttp import web

from sessions_app.config.schema import Protocol
from workers.lab.credentials import admitted
from workers.lab.dialects import DIALECTS, responses, supports
from workers.lab.dialects.base import Encoder, Json, Rejected, field_names, require
from workers.lab.performance import Beat, Headers, perform
from workers.lab.playbook import Playbook
from workers.lab.script import (
    Answer,
    Fault,
    Gate,
    HttpError,
    Mark,
    Raw,
    ScriptedReply,
    overflow_error,
)
from workers.lab.seen import Rules, Seen
from workers.lab.wires import LABEL, HttpWire, SocketWire, Wire

logger = logging.getLogger(__name__)

_VERTEX = "/{version}/projects/{project}/locations/{location}/publishers"
_ROUTES: dict[str, Protocol] = {
    "/v1/messages": "anthropic",
    "/model/{model}/converse-stream": "bedrock",
    "/v1/chat/completions": "openai-chat",
    "/v1/responses": "openai-responses",
    "/{version:v1|v1beta}/models/{model}:streamGenerateContent": "gemini",
    _VERTEX + "/anthropic/models/{model}:streamRawPredict": "anthropic",
    _VERTEX + "/google/models/{model}:streamGenerateContent": "gemini",
}
LISTED_MODELS = ("simulated", "simulated-large", "simulated-small")
_REQUEST_LIMIT = 64 << 20
_BAD_KEY = HttpError(401, cause="key")
# An unpaced stream lets the others have the loop this often.
_FAIR_SHARE = 32


class Server:
    def __init__(self, book: Playbook, accounts: Mapping[str, Rules]) -> None:
        self._book = book
        self._accounts = accounts

    def application(self) -> web.Application:
        app = web.Application(client_max_size=_REQUEST_LIMIT)
        for prefix in ("", "/accounts/{account}"):
            for path, protocol in _ROUTES.items():
                app.router.add_post(prefix + path, partial(self._post, protocol))
            app.router.add_get(prefix + "/v1/responses", self._socket)
            app.router.add_get(prefix + "/{version:v1|v1beta}/models", self._models)
        app.router.add_get("/", self._about)
        return app

    async def _about(self, request: web.Request) -> web.Response:
        return web.Response(text="Turnwatch's lab: a simulated model provider.\n", headers=LABEL)

    async def _models(self, request: web.Request) -> web.Response:
        protocol: Protocol = (
            "anthropic" if "anthropic-version" in request.headers else "openai-chat"
        )
        page: dict[str, Any] = {"data": [{"id": name} for name in LISTED_MODELS]}
        if request.match_info["version"] == "v1beta":
            protocol = "gemini"
            page = {"models": [{"name": f"models/{name}"} for name in LISTED_MODELS]}
        if not admitted(self._see(protocol, request)):
            raise web.HTTPUnauthorized(headers=LABEL)
        return web.json_response(page, headers=LABEL)

    def _see(self, protocol: Protocol, request: web.Request) -> Seen:
        account = request.match_info.get("account", "")
        if account not in self._accounts:
            raise web.HTTPNotFound(text=f"The lab has no account {account}.", headers=LABEL)
        return Seen(
            protocol=protocol,
            account=account,
            rules=self._accounts[account],
            path=request.raw_path,
            headers={name.lower(): value for name, value in request.headers.items()},
            connection=request.get_extra_info("peername", ("", 0))[1],
            model=request.match_info.get("model", ""),
        )

    async def _post(self, protocol: Protocol, request: web.Request) -> web.StreamResponse:
        seen = self._see(protocol, request)
        seen.raw_body = await request.read()
        wire = HttpWire(request, DIALECTS[protocol])
        await self._serve(seen, wire)
        return wire.response

    async def _socket(self, request: web.Request) -> web.StreamResponse:
        upgrade = self._see("openai-responses", request)
        dialect = DIALECTS[upgrade.protocol]
        if not admitted(upgrade) or not upgrade.rules.websocket:
            refused = HttpWire(request, dialect)
            await refused.refuse(HttpError(426) if admitted(upgrade) else _BAD_KEY)
            return refused.response
        ws = web.WebSocketResponse(max_msg_size=_REQUEST_LIMIT, compress=False, timeout=1)
        ws.headers.update(LABEL)
        await ws.prepare(request)
        wire, asked = SocketWire(request, dialect, ws), asyncio.Queue[bytes]()

        async def answer_in_turn() -> None:
            continuable: dict[str, list[Json]] = {}
            while not ws.closed:
                seen = self._see(upgrade.protocol, request)
                seen.transport, seen.raw_body = "websocket", await asked.get()
                seen.continuable, wire.completed = continuable, None
                await self._serve(seen, wire)
                continuable = responses.continuable(seen, wire.completed) if wire.completed else {}

        # Reading goes on beside the answer, or a hang-up during a stall would go unseen.
        answering = asyncio.create_task(answer_in_turn())
        try:
            async for message in ws:
                if message.type is web.WSMsgType.TEXT:
                    asked.put_nowait(message.data.encode())
        finally:
            answering.cancel()
        return ws

    async def _serve(self, seen: Seen, wire: Wire) -> None:
        answer = self._answer(seen)
        try:
            if isinstance(answer, HttpError):
                await wire.refuse(answer)
            else:
                await self._play(answer, wire.dialect.encoder(seen, answer), wire)
        except OSError:
            seen.hung_up = True
        except asyncio.CancelledError:
            seen.hung_up = not wire.closing
            raise
        finally:
            self._book.ended(seen)

    def _answer(self, seen: Seen) -> Answer:
        error = _judge(seen)
        script = self._book.choose(seen)
        seen.marker = script.marker if script else ""
        window = (script and script.context_window) or seen.rules.context_window
        if not error and window and seen.tokens > window:
            error = overflow_error()
        if error:
            seen.rejection = error.message or error.cause
        self._book.arrived(seen)
        if error:
            return error
        if seen.is_warm_up:
            return ScriptedReply()
        try:
            answer = self._book.answer(seen, script)
            if isinstance(answer, ScriptedReply) and not supports(seen.protocol, answer.finish):
                raise ValueError(f"{seen.protocol} has no finish {answer.finish!r}")
        except Exception as problem:
            logger.exception("The script for %r failed", seen.marker)
            seen.rejection = f"The lab's script failed: {problem!r}"
            return HttpError(400, seen.rejection)
        return answer

    async def _play(self, reply: ScriptedReply, encoder: Encoder, wire: Wire) -> None:
        clock = asyncio.get_running_loop().time
        due, beats = clock(), 0
        for cue in perform(reply, encoder):
            if cue is Beat:
                beats += 1
                if reply.rate:
                    await asyncio.sleep(due - clock())
                    due += 1 / reply.rate
                elif beats % _FAIR_SHARE == 0:
                    await asyncio.sleep(0)
            elif cue is Headers:
                await wire.begin()
            elif isinstance(cue, dict | bytes):
                await wire.send(cue)
            elif isinstance(cue, Fault):
                return await _break(cue, encoder, wire)
            elif isinstance(cue, Mark):
                await self._pass(cue, wire)
                due = clock()
        return None

    async def _pass(self, mark: Mark, wire: Wire) -> None:
        if isinstance(mark, Gate):
            await self._book.hold(mark.name)
        elif isinstance(mark, Raw):
            for _ in range(mark.times):
                await wire.send(mark.data)
                await asyncio.sleep(0)


async def _break(fault: Fault, encoder: Encoder, wire: Wire) -> None:
    if fault.kind == "stall":
        await asyncio.Event().wait()
    elif fault.kind == "reset":
        await wire.reset()
    else:
        await wire.fail(fault, encoder)


def _judge(seen: Seen) -> HttpError | None:
    """Fills in the neutral view, and gives the error that the real provider would."""
    dialect, error = DIALECTS[seen.protocol], None
    try:
        # msgspec refuses a lone surrogate, as the providers do.
        seen.body = msgspec.json.decode(seen.raw_body, type=dict[str, Any])
        dialect.read(seen)
        for name in seen.rules.unknown_fields:
            require(name not in field_names(seen.body), f"{name}: Extra inputs are not permitted")
        dialect.judge(seen)
    except Rejected as rejected:
        error = rejected.error
    except (msgspec.DecodeError, UnicodeError, RecursionError) as problem:
        error = HttpError(400, f"The request body is not valid JSON: {problem}")
    except (LookupError, TypeError, AttributeError) as problem:
        error = HttpError(400, f"The request has the wrong shape: {problem!r}")
    return error if admitted(seen) else _BAD_KEY
