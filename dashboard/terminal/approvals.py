"""Asks about each call in the tree that waits for approval, or for an answer."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self
from uuid import UUID

from dashboard.live.shared import read
from dashboard.terminal.screen import Screen
from sessions_app import actions, grants
from sessions_app.models import Part
from sessions_app.refusals import Refused
from sessions_app.vocabulary import ToolState

POLL_SECONDS = 0.3
_ACTIONS: dict[str, Callable[..., Part]] = {
    "approve": actions.approve,
    "deny": actions.deny,
    "answer": actions.answer,
}

# Given a call, one of `_ACTIONS` and its arguments, which the API knows by the same names.
Decide = Callable[[UUID, str, dict[str, Any]], Awaitable[object]]


@dataclass
class Wait:
    """A call that waits for a person, in words for a terminal."""

    id: UUID
    text: str
    is_question: bool
    # A question's options, by what is typed to choose them.
    options: dict[str, str]
    # What "always" would approve, if that is on offer.
    scope: str

    @classmethod
    def of(cls, call: Part) -> Self:
        if call.state == ToolState.AWAITING_ANSWER:
            return cls(call.pk, _question(call), True, _options(call), "")
        scope = grants.describe(grant) if (grant := grants.offer(call)) else ""
        return cls(call.pk, _request(call), False, {}, scope)


def waits_in(root_id: UUID) -> list[Wait]:
    states = (ToolState.AWAITING_APPROVAL, ToolState.AWAITING_ANSWER)
    calls = Part.objects.filter(session__root=root_id, ended_at=None, state__in=states)
    return list(map(Wait.of, calls.select_related("session", "attempt").order_by("created_at")))


async def attend(root_id: UUID, url: str, screen: Screen, actor: str) -> None:
    def decide(call_id: UUID, action: str, arguments: dict[str, Any]) -> Awaitable[object]:
        return read(partial(_ACTIONS[action], call_id, actor, **arguments))

    await attend_to(lambda: read(partial(waits_in, root_id)), decide, url, screen)


async def attend_to(
    waits: Callable[[], Awaitable[list[Wait]]], decide: Decide, url: str, screen: Screen
) -> None:
    shown: set[UUID] = set()
    while True:
        call = next((each for each in await waits() if each.id not in shown), None)
        if call is None:
            await asyncio.sleep(POLL_SECONDS)
            continue
        shown.add(call.id)
        screen.remark(call.text, "yellow")
        if screen.can_ask:
            asking = asyncio.create_task(_settle(call, decide, screen))
            while not (await asyncio.wait([asking], timeout=POLL_SECONDS))[0]:
                if call.id not in {each.id for each in await waits()} and screen.is_asking:
                    asking.cancel()
                    screen.remark("It was answered elsewhere.")
        if not screen.can_ask:
            verb = "Answer" if call.is_question else "Approve or deny"
            screen.remark(f"{verb} it at {url}", "yellow")


def _who(call: Part) -> str:
    if call.attempt.is_own:
        return f"Turnwatch's {call.attempt.purpose}"
    return f"The subagent “{call.session}”" if call.session.parent_id else "The model"


def _options(call: Part) -> dict[str, str]:
    options = (call.input or {}).get("options") or []
    # Numbering options that are numbers themselves would make a typed one mean two things.
    is_numeric = any(option.strip().isdecimal() for option in options)
    return {
        option if is_numeric else str(number): option for number, option in enumerate(options, 1)
    }


def _question(call: Part) -> str:
    options = (key if key == text else f"{key}. {text}" for key, text in _options(call).items())
    return "\n".join([f"{_who(call)} asks:", call.subject, *options]).replace("\n", "\n  ")


def _request(call: Part) -> str:
    """With its diff, or else its whole input: nobody can approve what they were not shown."""
    who = _who(call)
    given = "\n".join(f"{name}: {value}" for name, value in (call.input or {}).items())
    lines = call.diff.replace("\r\n", "\n").rstrip("\n") or given
    return f"{who} waits for approval to call {call.name}:\n  " + lines.replace("\n", "\n  ")


async def _settle(call: Wait, decide: Decide, screen: Screen) -> None:
    if decision := await (_answer if call.is_question else _verdict)(call, screen):
        try:
            await decide(call.id, *decision)
        except Refused as refusal:
            screen.remark(str(refusal), "yellow")


async def _answer(call: Wait, screen: Screen) -> tuple[str, dict[str, Any]] | None:
    while (typed := await screen.ask("Your answer?")) == "":
        pass
    return None if typed is None else ("answer", {"text": call.options.get(typed, typed)})


async def _verdict(call: Wait, screen: Screen) -> tuple[str, dict[str, Any]] | None:
    always = f", a = always for {call.scope}" if call.scope else ""
    while (answer := await screen.ask(f"y = yes, n [REASON] = no{always}?")) is not None:
        word, _, reason = answer.partition(" ")
        match word.lower():
            case "y" | "yes":
                return "approve", {}
            case "a" | "always" if call.scope:
                return "approve", {"always": True}
            case "n" | "no":
                return "deny", {"reason": reason}
    return None
