"""A session's private clone, and what a person decides about it. docs/review.md is the manual."""
