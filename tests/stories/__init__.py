"""The faults that operators meet, each played through real processes."""
