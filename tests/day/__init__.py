"""The evening and the morning of a team."""
