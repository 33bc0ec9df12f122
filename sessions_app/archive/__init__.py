"""Moves whole trees of sessions out of the record and into it: export, restore and prune."""

from sessions_app.archive.abandoned import clear_abandoned
from sessions_app.archive.downloads import download
from sessions_app.archive.exporting import export, file_name, write_export
from sessions_app.archive.parsing import recognizes
from sessions_app.archive.pruning import awaiting_review, prunable, prune
from sessions_app.archive.restoring import is_here, restore

__all__ = [
    "awaiting_review",
    "clear_abandoned",
    "download",
    "export",
    "file_name",
    "is_here",
    "prunable",
    "prune",
    "recognizes",
    "restore",
    "write_export",
]
