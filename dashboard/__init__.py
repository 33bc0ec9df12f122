"""The web and the command line."""

import sessions_app  # noqa: F401  # It keeps the moved names of all three packages importable.
