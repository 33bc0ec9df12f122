"""What opencode can do. Its client is imported late, since aiohttp is large and often unused."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from sessions_app.config.schema import Watch
from sessions_app.mirrors.opencode import formats
from sessions_app.mirrors.opencode.reading import Transcript, judge
from sessions_app.mirrors.sources import Ability, Decision, Gone, MirrorSource
from sessions_app.mirrors.watching.claim import Claim, State
from sessions_app.mirrors.writer import Mirror
from sessions_app.models import Session
from sessions_app.refusals import Conflict
from sessions_app.vocabulary import Source

if TYPE_CHECKING:
    from sessions_app.mirrors.opencode.client import Client


class Opencode(MirrorSource):
    name = Source.OPENCODE.value
    abilities = frozenset(Ability)
    file_kinds = "an opencode export or a list of opencode's messages"
    file_help = (
        "From opencode: exports, message lists and JSONL. Save a session with "
        "<code>opencode export ID &gt; session.json</code> (1.x) or "
        "<code>opencode session export ID &gt; session.json</code> (2.x)."
    )

    def recognizes(self, values: list[Any]) -> bool:
        return formats.recognizes(values)

    def read(self, values: list[Any]) -> list[Mirror]:
        return [_mirror(*each) for each in formats.sessions_in(values)]

    async def follow(self, watch: Watch, claim: Claim, caught_up_to: int | None) -> None:
        from sessions_app.mirrors.opencode import contact

        await contact.follow(watch, claim, caught_up_to)

    def explain(self, watch: Watch, state: str) -> str:
        if state == State.UNAUTHORIZED and not watch.password_env:
            advice = "Set OPENCODE_PASSWORD or password_env."
            return f"opencode on {watch.name} wants a password. {advice}"
        if state == State.UNRECOGNIZED:
            return f"What answers on {watch.name} is not opencode 1.x or 2.x."
        return ""

    def prompt(self, watch: Watch, session: Session, text: str) -> None:
        _send(watch, lambda client: client.prompt(session.external_id, text))

    def stop(self, watch: Watch, sessions: Sequence[Session]) -> None:
        async def stop_all(client: "Client") -> None:
            top, *below = sessions
            await client.stop(top.external_id, top.workspace)
            for each in below:
                with suppress(Gone):
                    await client.stop(each.external_id, each.workspace)

        _send(watch, stop_all)

    def answer(
        self, watch: Watch, session: Session, request: str, decision: Decision, reason: str
    ) -> None:
        asked = (session.external_id, session.workspace, request)
        _send(watch, lambda client: client.answer(*asked, decision, reason))


def _mirror(transcript: Transcript, document: Any) -> Mirror:
    return Mirror(transcript, judge(transcript), lambda: json.dumps(document).encode())


def _send(watch: Watch, order: Callable[["Client"], Awaitable[None]]) -> None:
    from sessions_app.mirrors.opencode import client

    async def send() -> None:
        async with client.connect(watch) as connected:
            await order(connected)

    try:
        asyncio.run(send())
    except Gone:
        raise
    except client.Declined as declined:
        raise Conflict(f"opencode declined this, with status {declined.status}.") from None
