"""A reviewer's comments on lines of the changes, put into one follow-up for the agent."""

from typing import Annotated, Literal

import msgspec

from dashboard.pages.changed_files import spelled
from sessions_app.refusals import Invalid, TooLarge
from sessions_app.text import clip, storable

MAX_COMMENTS = 200
QUOTED_CHARACTERS = 300


class Comment(msgspec.Struct, forbid_unknown_fields=True):
    path: Annotated[str, msgspec.Meta(min_length=1)]
    # `old` for a line that was removed, which has a number only in the file as it was.
    side: Literal["old", "new"]
    line: Annotated[int, msgspec.Meta(ge=1)]
    quote: str
    text: str
    # The line has changed since the comment was written.
    outdated: bool = False

    def __str__(self) -> str:
        place = f"{spelled(self.path)}, line {self.line}"
        if self.side == "old":
            place += " of the original, which you removed"
        if self.outdated:
            place += " (as it was when I read it)"
        return f"{place}:\n> {clip(self.quote.strip(), QUOTED_CHARACTERS)}\n{self.text.strip()}"


def parse(sent: str) -> list[Comment]:
    try:
        comments = msgspec.json.decode(sent or "[]", type=list[Comment])
    except msgspec.DecodeError as error:
        raise Invalid(f"The comments could not be read. {error}.") from None
    if len(comments) > MAX_COMMENTS:
        raise TooLarge(f"At most {MAX_COMMENTS} comments can be sent at once.")
    written = (comment for comment in comments if comment.text.strip())
    return sorted(written, key=lambda comment: (comment.path, comment.line))


def as_prompt(message: str, comments: list[Comment]) -> str:
    if not (message.strip() or comments):
        raise Invalid("Write a comment on a line, or a message.")
    lead = ["My comments on your changes:"] if comments else []
    return storable("\n\n".join(filter(None, [message.strip(), *lead, *map(str, comments)])))
