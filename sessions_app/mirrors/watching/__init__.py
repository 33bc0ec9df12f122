"""Runs one watcher for each `[[watch]]` entry, whatever its source."""
