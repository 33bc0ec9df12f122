"""What a project tells its agents: AGENTS.md, CLAUDE.md and skills. Nothing here imports Django."""
