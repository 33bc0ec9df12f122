from sessions_app.models.attempt import Attempt
from sessions_app.models.capture import Capture, RequestBlock
from sessions_app.models.event import Event
from sessions_app.models.mirror import ApprovalRequest, Handover, HookToken, Original, WatchedServer
from sessions_app.models.part import Chunk, OutputPiece, Part
from sessions_app.models.process import LastCommit, Sweeper, Worker
from sessions_app.models.session import Note, SearchEntry, Session
from sessions_app.models.snapshots import Snapshots
from sessions_app.models.turn import Delivery, Turn
from sessions_app.models.webhook import WebhookMessage

__all__ = [
    "ApprovalRequest",
    "Attempt",
    "Capture",
    "Chunk",
    "Delivery",
    "Event",
    "Handover",
    "HookToken",
    "LastCommit",
    "Note",
    "Original",
    "OutputPiece",
    "Part",
    "RequestBlock",
    "SearchEntry",
    "Session",
    "Snapshots",
    "Sweeper",
    "Turn",
    "WatchedServer",
    "WebhookMessage",
    "Worker",
]
