"""How each source is watched, as far as the settings must know. The sources need Django."""

from sessions_app.vocabulary import Source

# The others are watched at a server's address.
WATCHED_IN_FOLDERS = (Source.CLAUDE_CODE.value, Source.CODEX.value)
OPENCODE_PASSWORD_VARIABLES = ("OPENCODE_PASSWORD", "OPENCODE_SERVER_PASSWORD")
# Where a server that is named only by its address finds its password.
PASSWORD_VARIABLES = {Source.OPENCODE.value: OPENCODE_PASSWORD_VARIABLES}
