"""Confines a command with bubblewrap. `sessions_app.sandbox` gives a session its bounds.

bounds      what a session may reach
layout      the mounts that follow from that, with `toolchains` and `repositories`
launching   one command in them
proxy       its one way out, with `hosts` and `namespaces`
"""
