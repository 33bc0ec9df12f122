"""What people read when something did not succeed. No library's or provider's text is here."""

from sessions_app.vocabulary import ErrorKind, NotRun

ERRORS: dict[ErrorKind, str] = {
    ErrorKind.TRANSPORT: "The connection to the provider dropped.",
    ErrorKind.TIMEOUT: "The provider went silent.",
    ErrorKind.INCOMPLETE: "The reply ended before the provider had finished it.",
    ErrorKind.PROTOCOL: "The provider sent something that its protocol does not allow.",
    ErrorKind.RATE_LIMIT: "The provider is limiting the rate of requests.",
    ErrorKind.UNAVAILABLE: "The provider is unavailable.",
    ErrorKind.QUOTA: "The provider's quota or credit is spent.",
    ErrorKind.AUTH: "The provider did not accept the credentials.",
    ErrorKind.INVALID_REQUEST: "The provider rejected the request.",
    ErrorKind.CONTEXT_OVERFLOW: "The conversation does not fit the model's context window.",
    ErrorKind.SAFETY: "The provider blocked the reply on safety grounds.",
    ErrorKind.EMPTY: "The model ended its reply without an answer.",
    ErrorKind.TOOL_INPUT: "The model kept sending tool calls that could not be run.",
    ErrorKind.LIMIT: "The reply reached a limit before it gave an answer.",
    ErrorKind.SETUP: "The workspace could not be set up, so nothing ran.",
    ErrorKind.RESTART: "The server restarted during this reply.",
    ErrorKind.WORKER_LOST: "The worker was lost during this reply.",
    ErrorKind.UNFINISHED: "This was unfinished when it was saved.",
    ErrorKind.CANCELLED: "A person stopped this.",
    ErrorKind.INTERNAL: "Turnwatch hit an error of its own.",
}

# The kinds that cut work off from outside. Each is followed by what was under way.
LOSSES: dict[ErrorKind, str] = {
    ErrorKind.RESTART: "The server restarted",
    ErrorKind.WORKER_LOST: "The worker was lost",
    ErrorKind.UNFINISHED: "This was saved",
}

# Each follows "Not run: ".
NOT_RUN: dict[NotRun, str] = {
    NotRun.STREAM_DROPPED: "the connection dropped first",
    NotRun.TRUNCATED: "the reply was cut off inside its arguments",
    NotRun.MALFORMED: "its arguments were not valid",
    NotRun.UNKNOWN_TOOL: "there is no such tool",
    NotRun.DENIED: "a person denied it",
    NotRun.BLOCKED: "it was blocked",
    NotRun.ABORTED: "the turn was cut off first",
    NotRun.CANCELLED: "the turn was stopped first",
}

# The summary of another tool's cut call, where that tool does not store whether it began.
MAY_NOT_HAVE_STARTED = "it may not have started"
