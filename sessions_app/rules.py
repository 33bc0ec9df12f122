"""`allow` and `deny`. A rule is the first words of a command, as a standing grant is.

They are a convenience: a script or an alias gets past any rule. The sandbox is the boundary.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from sessions_app import commands
from sessions_app.commands import Words

# Linux runs no longer command.
MAX_JUDGED_CHARACTERS = 131_072
# These run a command that is given in their arguments.
_WRAPPER = re.compile(
    r"!|\w+=.*|(ba|da|k|z|)sh|builtin|command|coproc|do|doas|elif|else|env|eval|exec|flock|if|ionice"
    r"|nice|nohup|npx|setsid|stdbuf|sudo|then|time|timeout|until|uvx|watch|while|xargs"
)
# These do so only after one of their own words, as in `uv run`.
_RUNNER = re.compile(
    r"bun|bundle|conda|direnv|find|git|hatch|mise|npm|pdm|pipenv|pixi|pnpm|poetry|uv|yarn"
)
_RUNNING = {"run", "exec", "x", "dlx", "foreach", "-exec", "-execdir", "-ok", "-okdir"}
_SHORT_OPTIONS = re.compile("-[A-Za-z]+")
_TAKES_NO_VALUE = re.compile("--no-|.*=")
# How far after a wrapper its command is looked for, and how much of a command is judged.
_WRAPPED_WITHIN = 32
_JUDGED_WORDS = 200


@lru_cache(maxsize=4096)
def words_of(rule: str) -> tuple[str, ...]:
    """Empty for a text that is no rule, since it is not the start of one plain command."""
    found = commands.certain(rule)
    return tuple(found[0]) if len(found) == 1 else ()


def allows(rules: Iterable[str], line: str) -> bool:
    """Whether the line can be read with certainty, and each of its commands begins with a rule."""
    prefixes = [prefix for prefix in map(words_of, rules) if prefix]
    found = commands.certain(line) if prefixes else []
    return bool(found) and all(
        any(tuple(words[: len(prefix)]) == prefix for prefix in prefixes) for words in found
    )


def denying(rules: Sequence[str], line: str) -> str | None:
    """A rule that some command of the line matches, or may match once it is expanded."""
    by_program: dict[str | None, list[tuple[str, tuple[str, ...]]]] = defaultdict(list)
    for rule in filter(str.strip, rules):
        # Where a stored rule cannot be read, it still denies what it looks like.
        program, *rest = words_of(rule) or rule.split()
        by_program[_program(program)].append((rule, tuple(rest)))
        by_program[None] += [(rule, tuple(rest))] if rest else []
    for name, *arguments in _started_by(line):
        # An unknown program is suspected only for what plainly follows it.
        known = [word for word in arguments if word is not None or name is not None]
        for rule, wanted in by_program.get(name and _program(name), []):
            if _may_match(wanted, known):
                return rule
    return None


def _started_by(line: str) -> Iterator[Words]:
    for words in filter(None, commands.possible(line)):
        for start in (0, *_wrapped(words)):
            yield words[start : start + _JUDGED_WORDS]


def _wrapped(words: Words) -> range:
    """Where in these words another command may begin."""
    program, first = _program(words[0] or ""), len(words)
    if _RUNNER.fullmatch(program):
        first = next((at + 1 for at, word in enumerate(words) if word in _RUNNING), first)
    elif _WRAPPER.fullmatch(program) and words[:2] not in (["command", "-v"], ["command", "-V"]):
        first = 1
    return range(first, min(len(words), first + _WRAPPED_WITHIN))


def _may_match(wanted: tuple[str, ...], arguments: Words) -> bool:
    options = [word for word in wanted if word.startswith("-")]
    operands = [word for word in wanted if not word.startswith("-")]
    return _begins_with(operands, arguments) and all(_has(each, arguments) for each in options)


def _begins_with(operands: list[str], arguments: Words) -> bool:
    """Options, and what may be their values, are passed over, as in `git -C app push`."""
    matched, after_option = 0, False
    for word in arguments:
        if matched == len(operands) or (word is None and not after_option):
            return True
        is_option = word is not None and word.startswith("-")
        if word == operands[matched]:
            matched += 1
        elif not is_option and not after_option:
            return False
        after_option = is_option and not _TAKES_NO_VALUE.match(word or "")
    return matched == len(operands)


def _has(option: str, arguments: Words) -> bool:
    given = [word for word in arguments if word is not None]
    if _SHORT_OPTIONS.fullmatch(option):
        return set(option) <= set("".join(filter(_SHORT_OPTIONS.fullmatch, given)))
    return any(option in (word, word.partition("=")[0]) for word in given)


def _program(word: str) -> str:
    return word.rpartition("/")[2]
