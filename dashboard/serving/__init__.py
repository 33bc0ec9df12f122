"""Daphne, with a limit on what a request may make it store."""
