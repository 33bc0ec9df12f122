"""What became of a call to an MCP server, as text for the model."""

import json
from typing import assert_never

from mcp import MCPError, types
from mcp.shared.exceptions import ConnectionClosedError, RequestTimeoutError

from sessions_app.text import clip, storable
from sessions_app.tools.context import Memory, count
from sessions_app.tools.output import Output
from sessions_app.values import ToolResult


def not_sent(cause: str) -> ToolResult:
    return ToolResult(False, f"{cause}. The call was not sent, and had no effect.", "not sent")


def of_error(error: Exception, server: str, seconds: float, progress: str) -> ToolResult:
    """Only the server's own error shows how a call ended. After anything else it may have run."""
    if isinstance(error, RequestTimeoutError):
        cause = f"gave no answer within {seconds:g} s"
    elif isinstance(error, ConnectionClosedError):
        cause = "was lost before it answered"
    elif isinstance(error, MCPError) and error.code != types.PARSE_ERROR:
        said = storable(clip(error.message, 10_000))
        return ToolResult(
            False, f"The server answered with an error: {said}", f"error {error.code}"
        )
    else:
        cause = "gave an answer that could not be used"
    return ToolResult(False, progress, f"the MCP server {server} {cause}", is_cut_off=True)


def of_answer(answer: types.CallToolResult, memory: Memory) -> ToolResult:
    """As with a command, the model gets both ends of a long one, and can page through the rest."""
    pieces = [_text_of(block) for block in answer.content]
    has_text = any(isinstance(block, types.TextContent) for block in answer.content)
    if answer.structured_content is not None and not has_text:
        pieces.append(json.dumps(answer.structured_content, ensure_ascii=False))
    output = Output(lambda text: None, memory.keep_output)
    output.add(storable("\n".join(pieces)).encode())
    output.flush()
    summary = "error" if answer.is_error else count(output.lines, "line")
    return ToolResult(not answer.is_error, output.text(), summary, path=output.name)


def _text_of(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent():
            return block.text
        case types.ImageContent() | types.AudioContent():
            return _not_text(block.type, block.mime_type, block.data)
        case types.ResourceLink():
            about = f": {block.description}" if block.description else ""
            return f"[Link to {block.name}, {block.uri}{about}]"
        case types.EmbeddedResource():
            resource = block.resource
            if isinstance(resource, types.TextResourceContents):
                return f"[{resource.uri}]\n{resource.text}"
            return _not_text(clip(str(resource.uri), 200), resource.mime_type, resource.blob)
        case _:
            assert_never(block)


def _not_text(what: str, media_type: str | None, base64: str) -> str:
    size = count(len(base64.rstrip("=")) * 3 // 4, "byte")
    return f"[Not shown, since it is not text: {what}, {media_type or 'of no known type'}, {size}]"
