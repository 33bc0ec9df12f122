"""Bounds on what a provider can make this process hold."""

from sessions_app.vocabulary import ErrorKind
from workers.providers.errors import ProviderError

MIB = 1024 * 1024
FRAME_BYTES = 16 * MIB
REPLY_BYTES = 64 * MIB
ERROR_BODY_BYTES = MIB
PARTS = 10_000


def exceeded(what: str) -> ProviderError:
    return ProviderError.of(
        ErrorKind.LIMIT, what, sentence="The reply was larger than Turnwatch accepts."
    )


def frame_too_large() -> ProviderError:
    return exceeded(f"A frame is over {FRAME_BYTES // MIB} MiB.")


def too_many_parts() -> ProviderError:
    return exceeded(f"The reply has over {PARTS:,} parts.")
