"""Cuts text into the words that search stores and looks for, so that both databases agree."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache

# A longer word is known by its start.
MAX_WORD = 32

# These scripts put no space between words, so every run of a few characters counts as one:
# two where a character is a syllable, and four where it is a letter.
_HAN = "\u3005-\u3007\u3400-\u9fff\uf900-\ufaff\U00020000-\U000323af"
_KANA_AND_HANGUL = "\u3040-\u30ff\uac00-\ud7a3"
_THAI_LAO_BURMESE_KHMER = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
_SYLLABLES = _HAN + _KANA_AND_HANGUL
_RUNS = re.compile(
    f"([{_SYLLABLES}]+)|([{_THAI_LAO_BURMESE_KHMER}]+)|([^ {_SYLLABLES}{_THAI_LAO_BURMESE_KHMER}]+)"
)
_ASCII_GAPS = bytes(byte if byte > 127 or chr(byte).isalnum() else ord(" ") for byte in range(256))
_LETTERS_AS_X = bytes(byte if byte == ord(" ") else ord("x") for byte in range(256))
_TOO_LONG = b"x" * (MAX_WORD + 1)
_TERMINAL_CODE = re.compile(r"\x1b\[[0-9;?]{0,50}[A-Za-z]")
_HUMP = re.compile("[A-Z](?<=[A-Za-z0-9].)[a-z]{2}")
# Marks that people leave out when they type: accents, Hebrew and Arabic vowels, emoji selectors.
_OPTIONAL_MARK = re.compile("[\u0300-\u036f\u0591-\u05bd\u05c1\u05c2\u064b-\u065f\ufe00-\ufe0f]")
# Unicode does not take these apart.
_STROKED = str.maketrans("øØłŁđĐ\N{LATIN SMALL LETTER DOTLESS I}", "oOlLdDi")
# Normalizing takes time by the square of a run of marks.
_NORMALIZED_AT_ONCE = 1000
# A ligature that stands for a whole phrase stays as it is, or a text could grow 18 times.
_MAX_EXPANSION = 4


def to_store(text: str) -> list[str]:
    """Distinct, in order. `UserProfileCard` also gives `profilecard` and `card`."""
    spaced = _spaced(_TERMINAL_CODE.sub(" ", text))
    lowered = spaced.lower()
    # Most texts need no look at each word, which takes several times as long.
    is_plain = spaced.isascii() and _TOO_LONG not in spaced.encode().translate(_LETTERS_AS_X)
    if is_plain and (lowered == spaced or not _HUMP.search(spaced)):
        return list(dict.fromkeys(lowered.split()))
    found: list[str] = []
    for run, width in _runs(spaced):
        if width:
            found += (run[start : start + width] for start in range(len(run)))
            continue
        found.append(_word(run))
        if len(run) <= 2 * MAX_WORD and not run.islower():
            found += (_word(run[hump.start() :]) for hump in _HUMP.finditer(run))
    return list(dict.fromkeys(found))


def to_find(query: str) -> list[str]:
    """A text matches if each of these is the start of one of its stored words."""
    found: list[str] = []
    for run, width in _runs(_spaced(query)):
        if width:
            found += (run[start : start + width] for start in range(max(len(run) - width, 0) + 1))
        else:
            found.append(_word(run))
    return list(dict.fromkeys(found))


def _word(run: str) -> str:
    return run.casefold()[:MAX_WORD]


def _spaced(text: str) -> str:
    """With a space for every ASCII character that is no letter or digit."""
    return text.encode(errors="surrogatepass").translate(_ASCII_GAPS).decode(errors="surrogatepass")


def _runs(spaced: str) -> Iterator[tuple[str, int]]:
    """Each with the width of its words, or 0 where the run is one word."""
    for chunk in dict.fromkeys(spaced.split()):
        if chunk.isascii():
            yield chunk, 0
            continue
        for syllables, letters, word in _RUNS.findall(_plain(chunk)):
            yield (syllables, 2) if syllables else (letters, 4) if letters else (word, 0)


def _plain(text: str) -> str:
    text = text.translate({ord(each): _plain_character(each) for each in set(text)})
    starts = range(0, len(text), _NORMALIZED_AT_ONCE)
    return "".join(unicodedata.normalize("NFC", text[n : n + _NORMALIZED_AT_ONCE]) for n in starts)


@lru_cache(maxsize=16_384)
def _plain_character(character: str) -> str:
    """Without its accent or its special width. Punctuation is a space, and an emoji a word."""
    spelled_out = unicodedata.normalize("NFKD", character)
    if len(spelled_out) > _MAX_EXPANSION:
        return character
    pieces = []
    for piece in _OPTIONAL_MARK.sub("", spelled_out):
        kind = unicodedata.category(piece)
        pieces.append(piece if kind[0] in "LNM" else f" {piece} " if kind == "So" else " ")
    return unicodedata.normalize("NFC", "".join(pieces)).translate(_STROKED)
