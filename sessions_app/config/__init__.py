"""The settings file: its shape, and how it is read."""
