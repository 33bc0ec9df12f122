"""A server on the Python SDK, which speaks the newest protocol: `modern.py [PORT]`."""

import sys

from mcp.server.mcpserver import MCPServer
from pydantic import BaseModel

server = MCPServer("modern")


class Issue(BaseModel):
    title: str
    labels: list[str] = []
    parent: "Issue | None" = None


@server.tool()
def file_issue(issue: Issue) -> str:
    """Files an issue."""
    return f"Filed {issue.title} under {issue.parent.title}."


if sys.argv[1:]:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
else:
    server.run()
