"""Asks about each call in the tree that waits for approval, or for an answer."""

import asyncio
from functools import partial
from uuid import UUID

from dashboard.live.shared import read
from dashboard.terminal.screen import Screen
from sessions_app import actions, grants
from sessions_app.models import Part
from sessions_app.refusals import Refused
from sessions_app.vocabulary import ToolState

POLL_SECONDS = 0.3


async def attend(root_id: UUID, url: str, screen: Screen, actor: str) -> None:
    states = (ToolState.AWAITING_APPROVAL, ToolState.AWAITING_ANSWER)
    waiting = Part.objects.filter(session__root=root_id, ended_at=None, state__in=states)
    shown: set[UUID] = set()
    while True:
        unseen = waiting.exclude(pk__in=shown).select_related("session", "attempt")
        call = await read(unseen.order_by("created_at").first)
        if call is None:
            await asyncio.sleep(POLL_SECONDS)
            continue
        shown.add(call.pk)
        is_question = call.state == ToolState.AWAITING_ANSWER
        screen.remark(_question(call) if is_question else _request(call), "yellow")
        if screen.can_ask:
            asking = asyncio.create_task((_answer if is_question else _ask)(call, screen, actor))
            while not (await asyncio.wait([asking], timeout=POLL_SECONDS))[0]:
                if not await read(waiting.filter(pk=call.pk).exists) and screen.is_asking:
                    asking.cancel()
                    screen.remark("It was answered elsewhere.")
        if not screen.can_ask:
            screen.remark(f"{'Answer' if is_question else 'Approve or deny'} it at {url}", "yellow")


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


async def _answer(call: Part, screen: Screen, actor: str) -> None:
    options = _options(call)
    while (typed := await screen.ask("Your answer?")) == "":
        pass
    if typed is not None:
        try:
            await read(partial(actions.answer, call.pk, actor, options.get(typed, typed)))
        except Refused as refusal:
            screen.remark(str(refusal), "yellow")


def _request(call: Part) -> str:
    """With its diff, or else its whole input: nobody can approve what they were not shown."""
    who = _who(call)
    given = "\n".join(f"{name}: {value}" for name, value in (call.input or {}).items())
    lines = call.diff.replace("\r\n", "\n").rstrip("\n") or given
    return f"{who} waits for approval to call {call.name}:\n  " + lines.replace("\n", "\n  ")


async def _ask(call: Part, screen: Screen, actor: str) -> None:
    scope = grants.describe(grant) if (grant := grants.offer(call)) else ""
    always = f", a = always for {scope}" if scope else ""
    while (answer := await screen.ask(f"y = yes, n [REASON] = no{always}?")) is not None:
        word, _, reason = answer.partition(" ")
        match word.lower():
            case "y" | "yes":
                act = partial(actions.approve, call.pk, actor)
            case "a" | "always" if scope:
                act = partial(actions.approve, call.pk, actor, always=True)
            case "n" | "no":
                act = partial(actions.deny, call.pk, actor, reason)
            case _:
                continue
        try:
            await read(act)
        except Refused as refusal:
            screen.remark(str(refusal), "yellow")
        return
