"""A simulated provider on loopback. It speaks the real protocols and plays scripted faults.

It shares no code with workers.providers, so that each checks the other, and imports no Django.
"""

from workers.lab.dialects import supports
from workers.lab.lab import MODEL, PROTOCOLS, TRANSPORTS, Lab
from workers.lab.playbook import Script
from workers.lab.script import (
    Answer,
    HttpError,
    ScriptedReply,
    binary_frame,
    call,
    close,
    connection_limit,
    custom_call,
    cut_call,
    error_event,
    gate,
    http_error,
    malformed_call,
    namespaced_call,
    overflow_error,
    quota_error,
    raw,
    raw_reply,
    reasoning,
    refusal,
    reply,
    reset,
    stall,
    text,
    wrapped_error,
)
from workers.lab.seen import Rules, Seen
from workers.lab.settings import provider_toml

__all__ = [
    "MODEL",
    "PROTOCOLS",
    "TRANSPORTS",
    "Answer",
    "HttpError",
    "Lab",
    "Rules",
    "Script",
    "ScriptedReply",
    "Seen",
    "binary_frame",
    "call",
    "close",
    "connection_limit",
    "custom_call",
    "cut_call",
    "error_event",
    "gate",
    "http_error",
    "malformed_call",
    "namespaced_call",
    "overflow_error",
    "provider_toml",
    "quota_error",
    "raw",
    "raw_reply",
    "reasoning",
    "refusal",
    "reply",
    "reset",
    "stall",
    "supports",
    "text",
    "wrapped_error",
]
