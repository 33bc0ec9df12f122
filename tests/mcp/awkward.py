"""An MCP server over stdio that does what servers may: `awkward.py LOG [MODE]`.

It notes its process id and each call in LOG, and it stays when its input closes.
"""

import json
import os
import signal
import sys
from pathlib import Path

LOG, MODE = Path(sys.argv[1]), "".join(sys.argv[2:])
ANY = {"type": "object"}
ODD = {
    "type": "object",
    "properties": {"$filter": {"$ref": "#/$defs/word"}, "n": {"type": "integer"}},
    "required": ["$filter"],
    "$defs": {"word": {"type": "string"}},
}
PAGES = [
    {"issues.find": ODD, "issues/find": ANY, "x" * 100: ANY},
    {"large": ANY, "hang": ANY, "die": ANY},
    {"refuse": ANY, "fail": ANY, "grow": ANY},
]


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def note(line):
    with LOG.open("a") as file:
        print(line, file=file)


def listing(cursor):
    page = int(cursor or 0)
    tools = [{"name": name, "inputSchema": schema} for name, schema in PAGES[page].items()]
    following = "1" if MODE == "circle" else str(page + 1)
    return {"tools": tools} | ({"nextCursor": following} if int(following) < len(PAGES) else {})


def call(id, name, arguments):
    note(name)
    said = f"{name} got {json.dumps(arguments)}"
    if name == "die":
        os._exit(1)
    if name == "grow":
        PAGES[0]["grown"] = ANY
        send(method="notifications/tools/list_changed")
    if name == "large":
        said = "".join(f"line {number}\n" for number in range(1, 200_001))
    if MODE == "flood":
        said = "x" * (65 << 20)
    if name == "refuse":
        send(id=id, error={"code": -32602, "message": "No such issue."})
    elif name != "hang":
        send(id=id, result={"content": [{"type": "text", "text": said}], "isError": name == "fail"})


note(os.getpid())
if MODE == "crash":
    sys.exit(f"Error: {os.environ['TRACKER_TOKEN']} has expired")
for line in sys.stdin if MODE != "silent" else ():
    request = json.loads(line)
    id, method, given = request.get("id"), request.get("method"), request.get("params", {})
    if method == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "awkward", "version": "1"}}
        send(id=id, result={"protocolVersion": "2025-06-18", **about})
    elif method == "tools/list":
        send(id=id, result=listing(given.get("cursor")))
    elif method == "tools/call":
        call(id, given["name"], given.get("arguments"))
    elif id is not None:
        send(id=id, error={"code": -32601, "message": "Method not found"})
signal.signal(signal.SIGTERM, signal.SIG_IGN if MODE == "stubborn" else signal.SIG_DFL)
if MODE in ("stubborn", "silent"):
    signal.pause()
