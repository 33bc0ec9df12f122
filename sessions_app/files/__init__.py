"""What happened to a workspace's files: snapshots, each call's changes, the patch and Revert.

The record holds which files changed. Their contents are in the tree's `store.Store`.
"""
