"""A worker's part in a call: checking what the model asked for, and running it."""

from functools import partial
from pathlib import Path

from django.conf import settings

from sessions_app.lifecycle import RunTool
from sessions_app.values import ToolResult
from sessions_app.vocabulary import PartType
from workers import tools
from workers.providers.reply import Reply
from workers.recorder import Recorder


def check(reply: Reply) -> None:
    """Marks the calls that cannot run."""
    for call in reply.parts:
        if call.type == PartType.TOOL and call.input is not None and call.not_run is None:
            call.not_run, call.explanation = tools.check(call.name, call.input) or (None, "")


async def run(step: RunTool, recorder: Recorder) -> ToolResult:
    recorder.follow(0, step.call.pk)
    return await tools.run(
        step.call.name,
        step.call.input or {},
        workspace=Path(step.workspace),
        hidden_env=_secret_variables(),
        on_output=partial(recorder.text_added, 0),
    )


def _secret_variables() -> frozenset[str]:
    config = settings.TURNWATCH
    keys = [provider.api_key_env for provider in config.providers.values()]
    secrets = [hook.secret_env for hook in config.webhooks]
    passwords = [watch.password_env for watch in config.watch]
    return frozenset(filter(None, [*keys, *secrets, *passwords]))
