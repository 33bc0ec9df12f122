"""The tools of MCP servers. The SDK is slow to import, and is loaded only if there is a server."""

from workers.mcp.servers import call, close, offer, start

__all__ = ["call", "close", "offer", "start"]
