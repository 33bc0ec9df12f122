"""Seeded sessions with side effects, under random stream faults and kills of real processes."""
