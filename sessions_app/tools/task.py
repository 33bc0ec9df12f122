"""The task tool. No worker runs it: `lifecycle/delegation.py` starts its subagent."""

from typing import Annotated

from msgspec import Meta

from sessions_app.tools.tool import Arguments, Tool
from sessions_app.vocabulary import TASK_TOOL, Effect


class Task(Arguments, frozen=True):
    """Hand a self-contained job to a subagent in the same workspace, and get its final answer.
    It does not see this conversation. Adjacent task calls run in parallel."""

    description: Annotated[str, Meta(min_length=1, description="A title of a few words.")]
    prompt: Annotated[str, Meta(min_length=1, description="All that the subagent must know.")]
    resume: Annotated[str, Meta(description="The id of an earlier subagent, to continue it.")] = ""


TOOL = Tool(TASK_TOOL, Task, effect=Effect.DELEGATES, subject="description")
