"""What the tools share that append each session to a file, one JSON row to a line."""
