"""Holds Claude Code's request until a person answers it, here or in its own terminal.

Any response but a decision leaves the call to Claude Code, so every failure here is safe.
"""

import asyncio
import time
from uuid import UUID

import msgspec
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, JsonResponse
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST

from dashboard.hooks import tokens
from sessions_app.mirrors.claude_code import approvals
from sessions_app.mirrors.watching import watcher
from sessions_app.mirrors.watching.claim import off_loop

POLL_SECONDS = 0.25
# A call that no page shows for so long has been answered elsewhere, or is in no watched folder.
UNSEEN_SECONDS = 10.0


@login_not_required
@csrf_exempt
@require_POST
async def claude_code(request: HttpRequest) -> JsonResponse:
    token = request.headers.get("Authorization", "").removeprefix("Bearer ")
    if not await off_loop(tokens.is_valid, token):
        return _refusal(401, "This is not a hook's token. Run `turnwatch hook install` again.")
    try:
        question = msgspec.json.decode(request.body, type=approvals.Question)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        return _refusal(400, f"This is not a request for approval: {error}")
    posed = await off_loop(approvals.pose, question)
    if posed is None:
        return JsonResponse({})
    try:
        await _wait_for_answer(posed)
    finally:
        # Also when Claude Code hangs up, which cancels this view.
        answer = await off_loop(approvals.close, posed)
    return JsonResponse(answer)


async def _wait_for_answer(posed: UUID) -> None:
    """Or until no page shows the call: Claude Code does not hang up when its terminal answers."""
    posed_at = renewed_at = time.monotonic()
    was_shown = False
    while not await off_loop(approvals.is_answered, posed):
        if time.monotonic() - renewed_at >= watcher.beat_seconds():
            renewed_at = time.monotonic()
            await off_loop(approvals.renew, posed)
            if await off_loop(approvals.is_shown, posed):
                was_shown = True
            elif was_shown or renewed_at - posed_at >= UNSEEN_SECONDS:
                return
        await asyncio.sleep(POLL_SECONDS)


def _refusal(status: int, message: str) -> JsonResponse:
    return JsonResponse({"error": message}, status=status)
