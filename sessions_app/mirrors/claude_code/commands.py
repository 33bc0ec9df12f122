"""Tells a command that plainly writes. Claude Code records the start of those before it runs them.

It records none for a command that it finds only reads, by rules that it does not publish. So this
errs towards "cannot tell".
"""

import re

# Up to the first quote, escape, expansion, group, comment or line break, each sign is as it looks.
_PLAIN_START = re.compile(r"[\w ./,:=+*~@%&|;>-]*")
_WRITES = re.compile(
    r"(?:^|&&|\||;) *(?:chmod|cp|ln|mkdir|mv|rm|rmdir|touch|sed -i|(?:npm|pip) install"
    r"|git (?:add|checkout|commit|merge|push|rebase|reset))(?: |$)"
    r"|> *[\w.]"
)
_MAX_CHARACTERS = 1000


def plainly_writes(command: str) -> bool:
    start = _PLAIN_START.match(command[:_MAX_CHARACTERS])
    return bool(start and _WRITES.search(start[0]))
