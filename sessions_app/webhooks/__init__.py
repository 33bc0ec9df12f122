"""Tells other systems when a session starts or stops needing a person, or has finished."""
