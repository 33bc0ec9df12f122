"""Sessions that other tools ran.

`sources` says what a tool must supply, and each tool has a folder of its own. The rest knows no
tool: `writer` stores what a source read, `watching` keeps it following, `remote` passes actions on.
"""
