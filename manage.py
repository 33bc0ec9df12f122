#!/usr/bin/env python
"""Turnwatch's commands, and Django's own."""

from dashboard.cli import main

if __name__ == "__main__":
    main()
