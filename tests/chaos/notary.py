"""An MCP server over stdio that notes each call in the ledger: `notary.py LEDGER`.

It stays when its input closes, so only Turnwatch can end it.
"""

import json
import os
import signal
import sys
import threading
import time

ABOUT = {
    "protocolVersion": "2025-06-18",
    "capabilities": {"tools": {}},
    "serverInfo": {"name": "notary", "version": "1"},
}
ARGUMENTS = {"mark": {"type": "string"}, "seconds": {"type": "number"}}
TOOL = {"name": "note", "inputSchema": {"type": "object", "properties": ARGUMENTS}}
LEDGER = os.open(sys.argv[1], os.O_WRONLY | os.O_APPEND)
WORKER = os.environ["CHAOS_WORKER_OF_SERVER"]


def send(**message):
    os.write(1, f"{json.dumps({'jsonrpc': '2.0', **message})}\n".encode())


def note(id, mark, seconds):
    os.write(LEDGER, f"began MCP {mark} {WORKER} off\n".encode())
    time.sleep(seconds)
    os.write(LEDGER, f"ended MCP {mark} {WORKER}\n".encode())
    send(id=id, result={"content": [{"type": "text", "text": f"Noted {mark}."}]})


for line in sys.stdin:
    request = json.loads(line)
    id, method = request.get("id"), request.get("method")
    if method == "initialize":
        send(id=id, result=ABOUT)
    elif method == "tools/list":
        send(id=id, result={"tools": [TOOL]})
    elif method == "tools/call":
        threading.Thread(target=note, args=[id], kwargs=request["params"]["arguments"]).start()
    elif id is not None:
        send(id=id, error={"code": -32601, "message": "Method not found"})
signal.pause()
