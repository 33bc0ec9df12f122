"""The ask tool. No worker runs it: `lifecycle/questions.py` waits for a person's answer."""

from typing import Annotated

from msgspec import Meta

from sessions_app.tools.tool import Arguments, Tool
from sessions_app.vocabulary import Effect

_Option = Annotated[str, Meta(min_length=1, max_length=300)]


class Ask(Arguments, frozen=True):
    """Ask the person a question, and get their answer. It may take hours to come, so ask only
    what you cannot find out or sensibly decide yourself."""

    question: Annotated[str, Meta(min_length=1, max_length=10_000)]
    options: Annotated[
        list[_Option], Meta(max_length=20, description="Likely answers. They may give another.")
    ] = []


TOOL = Tool("ask", Ask, effect=Effect.ASKS, subject="question", only_with="questions")
