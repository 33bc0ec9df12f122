"""The record: what is stored, and the only code that changes it."""
