"""Follows a session in a terminal, for `turnwatch run`."""
