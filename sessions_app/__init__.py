"""The record: what is stored, and the only code that changes it."""

from sessions_app.moved import MOVED
from sessions_app.old_imports import MovedNames

MovedNames(MOVED).install()
