"""Keeps open pages and event streams up to date: Redis says when, the database says what."""
