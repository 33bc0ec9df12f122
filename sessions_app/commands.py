"""Reads a shell line into its commands, for the rules and the standing grants. Nothing is run."""

import re
import shlex
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Language, Node

# A line is read under the database's write lock, and nesting costs the parser quadratic time.
MAX_PARSED_CHARACTERS = 10_000
MAX_PARSED_OPERATORS = 500

# A command's words. None stands for one that only running the line would give.
Words = list[str | None]

_JOINING = {"program", "list", "pipeline", "subshell", "negated_command", "redirected_statement"}
_PUNCTUATION = {";", "&", "&&", "||", "|", "|&", "(", ")", "!"}
_HARMLESS_REDIRECT = re.compile(rb"[12]?>&[12]|(?:[12&]?>>?|<) ?/dev/null")
# Bash and the parser do not agree on all of these.
_UNUSUAL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff\ufffd]|\\\s|[^\S \t\n]")
_LITERAL = re.compile(
    r"""(?: [^\s'"\\$`{}();&|<>] | \\. | \{\} | '[^']*' | "(?:[^"\\$`]|\\[^$`])*" )+""", re.VERBOSE
)
# Bash reads on after these, so that what follows is a command and not an argument.
_KEYWORD = re.compile(
    r"!|\[\[|\]\]|case|coproc|do|done|elif|else|esac|fi|for|function|if|in|select|then|time|until"
    r"|while|\w+(?:\[.*|\+?=.*)",
    re.DOTALL,
)
_SHELLS = {"sh", "bash", "dash", "ksh", "zsh", "eval", "trap", "su", "flock", "foreach"}
_TEXTS = {"string", "raw_string", "ansi_c_string", "heredoc_body"}


class _Uncertain(Exception):
    pass


def certain(line: str) -> list[list[str]]:
    """Each command of a line that does nothing but run them. Empty for any other line.

    So there is no substitution, variable or loop in it, and no redirect to or from a file.
    """
    if _is_too_large(line) or _UNUSUAL.search(line):
        return []
    source = line.encode()
    root = _parse(source)
    if root.has_error or source[: root.start_byte].strip() or source[root.end_byte :].strip():
        return []
    try:
        return list(_plain_commands(root, source))
    except _Uncertain:
        return []


def possible(line: str) -> list[Words]:
    """Every command that a line shows, wherever in it that stands. It errs towards more."""
    # The parser splits a word at a joined line, and joins a line that begins with a backslash.
    line = line.replace("\\\n", "").replace("\n\\", "\n \\")
    if _is_too_large(line):
        return _rough(line)
    root = _parse(line.encode(errors="replace"))
    found = _rough(line) if root.has_error else []
    nodes = list(_all_nodes(root))
    commands = [_words_of(node) for node in nodes if node.type == "command"]
    if any(words[:1] == ["watch"] or any(map(_runs_text, words)) for words in commands):
        fed = (node for node in nodes if node.type in _TEXTS)
        found += (words for node in fed for words in _rough(_text(node).lstrip("$")))
    # A shell with no script reads what the command before it prints.
    found += (
        before[1:]
        for before, words in pairwise(commands)
        if len(words) == 1 and _runs_text(words[0])
    )
    return found + commands


def _is_too_large(line: str) -> bool:
    operators = sum(map(line.count, ";&|({`"))
    return len(line) > MAX_PARSED_CHARACTERS or operators > MAX_PARSED_OPERATORS


def _rough(text: str) -> list[Words]:
    """For text that cannot be parsed: it is cut wherever a command could begin."""
    pieces = re.split(r"[\n;&|(){}`<>]+", re.sub(r"""['"\\]""", "", text))
    return [[None if "$" in word else word for word in piece.split()] for piece in pieces]


def _runs_text(word: str | None) -> bool:
    """Whether this is a program that takes text for commands."""
    return word is not None and word.rpartition("/")[2] in _SHELLS


def _plain_commands(root: "Node", source: bytes) -> Iterator[list[str]]:
    waiting, read_to = [root], 0
    while waiting:
        node = waiting.pop()
        if node.type in _JOINING:
            waiting += reversed(node.children)
            continue
        gap, read_to = source[read_to : node.start_byte], node.end_byte
        stands_apart = bool(gap) or node.start_byte == 0
        if gap.strip():
            raise _Uncertain
        if node.type == "command":
            yield _plain_words(node, source)
        elif node.type == "file_redirect":
            if not _HARMLESS_REDIRECT.fullmatch(node.text or b""):
                raise _Uncertain
        # To bash, a # that touches a word is part of it.
        elif node.type not in _PUNCTUATION and not (node.type == "comment" and stands_apart):
            raise _Uncertain
    if source[read_to:].strip():
        raise _Uncertain


def _plain_words(command: "Node", source: bytes) -> list[str]:
    """The text is split again as bash would split it, so that no slip of the parser counts."""
    text = _text(command)
    if _LITERAL.sub("", text).strip(" \t") or source[command.end_byte :][:1] not in b" \t\n;&|)><":
        raise _Uncertain
    written = _LITERAL.findall(text)
    if not written or _KEYWORD.fullmatch(written[0]) or any(word[0] == "#" for word in written):
        raise _Uncertain
    words = [_unquoted(word) for word in written]
    # Builtins such as `test -v` run a substitution in a subscript, however it is quoted.
    if any(re.search(r"\$\(|`", word.partition("[")[2]) for word in words):
        raise _Uncertain
    return words


def _words_of(command: "Node") -> Words:
    nodes = [*command.children_by_field_name("name"), *command.children_by_field_name("argument")]
    # The parser takes the words after a redirect for more of its targets.
    outer = command
    while outer.parent and outer.parent.type in _JOINING and outer.parent.type != "program":
        if outer.parent.type == "redirected_statement":
            for redirect in outer.parent.children_by_field_name("redirect"):
                nodes += redirect.children_by_field_name("destination")[1:]
            break
        if outer.next_sibling:
            break
        outer = outer.parent
    return [_unquoted(text) if _LITERAL.fullmatch(text) else None for text in map(_text, nodes)]


def _unquoted(word: str) -> str:
    return shlex.split(word)[0] if re.search(r"""['"\\]""", word) else word


def _all_nodes(root: "Node") -> Iterator["Node"]:
    waiting = [root]
    while waiting:
        yield (node := waiting.pop())
        waiting += reversed(node.named_children)


def _text(node: "Node") -> str:
    return (node.text or b"").decode(errors="replace")


def _parse(source: bytes) -> "Node":
    from tree_sitter import Parser

    return Parser(_bash()).parse(source).root_node


@cache
def _bash() -> "Language":
    import tree_sitter_bash
    from tree_sitter import Language

    return Language(tree_sitter_bash.language())
