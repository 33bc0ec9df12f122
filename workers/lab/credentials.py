"""Checks a request's key, or its AWS signature."""

import hashlib
import hmac
import re
from urllib.parse import quote

from workers.lab.seen import Seen

_SIGV4 = re.compile(
    r"AWS4-HMAC-SHA256 Credential=(?P<id>[^/]+)/(?P<scope>\d{8}/[^/]+/bedrock/aws4_request), ?"
    r"SignedHeaders=(?P<names>[^,]+), ?Signature=(?P<signature>\w+)"
)
_KEY_HEADERS = {
    "anthropic": "x-api-key",
    "gemini": "x-goog-api-key",
    "openai-chat": "api-key",
    "openai-responses": "api-key",
}


def admitted(seen: Seen) -> bool:
    key, aws_keys = seen.rules.key, seen.rules.aws_keys
    if not key and not aws_keys:
        return True
    if aws_keys and seen.protocol == "bedrock" and _signed(seen, *aws_keys):
        return True
    on_vertex = "/publishers/" in seen.path
    header = _KEY_HEADERS.get("gemini" if on_vertex else seen.protocol, "")
    return bool(key) and (
        seen.headers.get("authorization") == f"Bearer {key}" or seen.headers.get(header) == key
    )


def _signed(seen: Seen, key_id: str, secret: str) -> bool:
    claim = _SIGV4.fullmatch(seen.headers.get("authorization", ""))
    if not claim or claim["id"] != key_id or "host" not in (names := claim["names"].split(";")):
        return False
    headers = "".join(f"{name}:{' '.join(seen.headers.get(name, '').split())}\n" for name in names)
    # The path is already percent-encoded, and the canonical form encodes it again.
    canonical = ["POST", quote(seen.path), "", headers, claim["names"], _sha256(seen.raw_body)]
    date = seen.headers.get("x-amz-date", "")
    text = ["AWS4-HMAC-SHA256", date, claim["scope"], _sha256("\n".join(canonical).encode())]
    digest = f"AWS4{secret}".encode()
    for piece in [*claim["scope"].split("/"), "\n".join(text)]:
        digest = hmac.digest(digest, piece.encode(), "sha256")
    return digest.hex() == claim["signature"]


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
