"""Codex, read from the rollouts that it keeps of its sessions."""
