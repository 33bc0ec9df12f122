"""The one table of moved names, so that programs written for an earlier release keep working.

Each entry maps an old dotted name to the new one. It may name a package, a module, or one function,
class or constant, and the longest match wins. `old_imports.py` applies the table.
"""

MOVED: dict[str, str] = {
    "dashboard.supervisor.up.Plan": "dashboard.supervisor.up.UpOptions",
    "sessions_app.importing.formats": "sessions_app.mirrors.opencode.formats",
    "sessions_app.mirrors.plan": "sessions_app.mirrors.difference",
    "sessions_app.mirrors.plan.Plan": "sessions_app.mirrors.difference.Difference",
    "sessions_app.mirrors.reading": "sessions_app.mirrors.opencode.reading",
    "sessions_app.mirrors.reading.AttemptVerdict": "sessions_app.mirrors.judged.JudgedAttempt",
    "sessions_app.mirrors.reading.PartVerdict": "sessions_app.mirrors.judged.JudgedPart",
    "sessions_app.mirrors.reading.TurnVerdict": "sessions_app.mirrors.judged.JudgedTurn",
    "sessions_app.mirrors.reading.prompts": "sessions_app.mirrors.prompts",
    "sessions_app.mirrors.reading.transcript.Reply": (
        "sessions_app.mirrors.opencode.reading.transcript.StoredReply"
    ),
    "sessions_app.mirrors.reading.verdicts": "sessions_app.mirrors.judged",
    "sessions_app.mirrors.reading.verdicts.AttemptVerdict": (
        "sessions_app.mirrors.judged.JudgedAttempt"
    ),
    "sessions_app.mirrors.reading.verdicts.PartVerdict": "sessions_app.mirrors.judged.JudgedPart",
    "sessions_app.mirrors.reading.verdicts.TurnVerdict": "sessions_app.mirrors.judged.JudgedTurn",
    "sessions_app.mirrors.watching.client": "sessions_app.mirrors.opencode.client",
    "sessions_app.mirrors.watching.follower": "sessions_app.mirrors.opencode.follower",
    "sessions_app.mirrors.watching.http": "sessions_app.mirrors.opencode.http",
    "sessions_app.mirrors.watching.news": "sessions_app.mirrors.opencode.news",
    "sessions_app.mirrors.watching.watcher.CHUNK_SECONDS": (
        "sessions_app.mirrors.opencode.contact.CHUNK_SECONDS"
    ),
    "sessions_app.mirrors.watching.watcher.Contact": (
        "sessions_app.mirrors.opencode.contact.Contact"
    ),
    "sessions_app.mirrors.watching.watcher.READERS": (
        "sessions_app.mirrors.opencode.contact.READERS"
    ),
    "sessions_app.mirrors.watching.watcher.RECHECK_SECONDS": (
        "sessions_app.mirrors.opencode.contact.RECHECK_SECONDS"
    ),
    "sessions_app.mirrors.watching.watcher.RELIST_SECONDS": (
        "sessions_app.mirrors.opencode.contact.RELIST_SECONDS"
    ),
    "sessions_app.mirrors.watching.watcher.ROUND_SECONDS": (
        "sessions_app.mirrors.opencode.contact.ROUND_SECONDS"
    ),
    "workers.lab.Reply": "workers.lab.script.ScriptedReply",
    "workers.lab.script.Reply": "workers.lab.script.ScriptedReply",
    "workers.providers.capture.Capture": "workers.providers.capture.Wiretap",
    "workers.providers.transports.attempt.proxy_for": "sessions_app.outbound.proxy_for",
}
