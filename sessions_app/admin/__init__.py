"""The record in Django's admin. It is read-only there: its actions go through the lifecycle."""

from sessions_app.admin import attempts, mirrors, rows, sessions

__all__ = ["attempts", "mirrors", "rows", "sessions"]
