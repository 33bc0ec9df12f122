"""Follows running opencode servers. Only `client` and what imports it load aiohttp."""
