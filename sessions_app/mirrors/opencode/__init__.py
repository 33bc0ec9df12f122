"""opencode 1.x and 2.x as a source. Only `http` and what imports it load aiohttp."""
