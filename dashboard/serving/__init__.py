"""Daphne, with a limit on what a request may make it store, and less cost to each."""
