"""The work: running turns against providers and tools."""
