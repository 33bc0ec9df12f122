"""Bounds on what a provider can make this process hold."""

from sessions_app.vocabulary import ErrorKind
from workers.providers.errors import ProviderError

MIB = 1024 * 1024
FRAME_BYTES = 16 * MIB
REPLY_BYTES = 64 * MIB
ERROR_BODY_BYTES = MIB
PARTS = 10_000
# How many characters on end may be one phrase. A file that a call writes may well be uniform.
REPEATED_TEXT_LENGTH = 64 * 1024
REPEATED_ARGUMENTS_LENGTH = MIB
REPEATED_PHRASE_LENGTH = 8 * 1024
REPEATING = "The model kept repeating one phrase, so its reply was stopped."


def exceeded(what: str) -> ProviderError:
    return ProviderError.of(
        ErrorKind.LIMIT, what, sentence="The reply was larger than Turnwatch accepts."
    )


def frame_too_large() -> ProviderError:
    return exceeded(f"A frame is over {FRAME_BYTES // MIB} MiB.")


def endless_repetition(period: int, length: int) -> ProviderError:
    return ProviderError.of(
        ErrorKind.LIMIT,
        f"The last {length:,} characters are one phrase of {period:,}, over and over.",
        sentence=REPEATING,
    )


def too_many_parts() -> ProviderError:
    return exceeded(f"The reply has over {PARTS:,} parts.")
