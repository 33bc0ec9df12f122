"""Claude Code as a source: its transcripts, its processes and its hook."""
