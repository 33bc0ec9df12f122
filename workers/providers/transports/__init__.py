"""Carry one request and its response. They classify what goes wrong, and never retry."""
