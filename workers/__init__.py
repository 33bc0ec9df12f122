"""The work: running turns against providers and tools."""

import sessions_app  # noqa: F401  # It keeps the moved names of all three packages importable.
