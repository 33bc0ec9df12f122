"""Reads Turnwatch's and other tools' files, as people save them, into the record."""

from sessions_app.importing.files import (
    Import,
    Imported,
    entry_of,
    files_under,
    import_file,
    import_stream,
    is_wanted,
    outcomes_of_file,
    outcomes_of_stream,
)
from sessions_app.importing.text import MAX_BYTES, MAX_UPLOAD_BYTES

__all__ = [
    "MAX_BYTES",
    "MAX_UPLOAD_BYTES",
    "Import",
    "Imported",
    "entry_of",
    "files_under",
    "import_file",
    "import_stream",
    "is_wanted",
    "outcomes_of_file",
    "outcomes_of_stream",
]
