"""Reads Turnwatch's and opencode's files, as people save them, into the record."""

from sessions_app.importing.files import (
    Imported,
    files_under,
    import_file,
    import_stream,
    is_wanted,
)
from sessions_app.importing.text import MAX_BYTES

__all__ = ["MAX_BYTES", "Imported", "files_under", "import_file", "import_stream", "is_wanted"]
