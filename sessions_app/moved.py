"""The one table of moved names, so that programs written for an earlier release keep working.

Each entry maps an old dotted name to the new one. It may name a package, a module, or one function,
class or constant, and the longest match wins. `old_imports.py` applies the table.
"""

MOVED: dict[str, str] = {
    "dashboard.live.session_room.MAX_OUTPUT_CHARACTERS": (
        "dashboard.live.streams.MAX_OUTPUT_CHARACTERS"
    ),
    "dashboard.pages.markup.HEADING_SHIFT": "dashboard.pages.formatting.program.HEADING_SHIFT",
    "dashboard.pages.markup.MAX_HIGHLIGHTED_CHARACTERS": (
        "dashboard.pages.formatting.program.MAX_HIGHLIGHTED_CHARACTERS"
    ),
    "dashboard.pages.views.acting.MAX_SUGGESTED_FOLDERS": (
        "dashboard.pages.starting.MAX_SUGGESTED_FOLDERS"
    ),
    "dashboard.pages.views.reading.MAX_ATTEMPTS_FROM_A_LINK": (
        "dashboard.pages.views.session.MAX_ATTEMPTS_FROM_A_LINK"
    ),
    "dashboard.pages.views.reading.MAX_POSITION": "dashboard.pages.views.session.MAX_POSITION",
    "dashboard.pages.views.reading.earlier": "dashboard.pages.views.session.earlier",
    "dashboard.pages.views.reading.session": "dashboard.pages.views.session.session",
    "dashboard.pages.views.reading.whole_note": "dashboard.pages.views.session.whole_note",
    "dashboard.pages.views.reading.whole_prompt": "dashboard.pages.views.session.whole_prompt",
    "dashboard.pages.views.reading.whole_text": "dashboard.pages.views.session.whole_text",
    "dashboard.supervisor.up.Plan": "dashboard.supervisor.up.UpOptions",
    "sessions_app.archive.format.Capture": "sessions_app.archive.format.ExportedCapture",
    "sessions_app.config.loading.OPENCODE_PASSWORD_VARIABLES": (
        "sessions_app.config.watching.OPENCODE_PASSWORD_VARIABLES"
    ),
    "sessions_app.importing.formats": "sessions_app.mirrors.opencode.formats",
    "sessions_app.lifecycle.attempts.MAX_RAW_ARGUMENT_CHARACTERS": (
        "sessions_app.lifecycle.calls.MAX_RAW_ARGUMENT_CHARACTERS"
    ),
    "sessions_app.lifecycle.delegation.INHERITED": "sessions_app.options.INHERITED",
    "sessions_app.lifecycle.requests.dismiss": "sessions_app.lifecycle.dismissing.dismiss",
    "sessions_app.lifecycle.requests.resume": "sessions_app.lifecycle.resuming.resume",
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
    "sessions_app.timeline.verdict": "sessions_app.timeline.banner",
    "sessions_app.timeline.verdict.Verdict": "sessions_app.timeline.banner.Banner",
    "sessions_app.timeline.verdict.verdict_on": "sessions_app.timeline.banner.banner_of",
    "sessions_app.workspaces.MAX_INSTRUCTION_BYTES": (
        "sessions_app.instructions.files.MAX_INSTRUCTION_BYTES"
    ),
    "workers.lab.Reply": "workers.lab.script.ScriptedReply",
    "workers.lab.script.Reply": "workers.lab.script.ScriptedReply",
    "workers.providers.capture.Capture": "workers.providers.capture.Wiretap",
    "workers.providers.transports.attempt.proxy_for": "sessions_app.outbound.proxy_for",
    "workers.tools.context": "sessions_app.tools.context",
    "workers.database.GROUP_SECONDS": "workers.writer.GROUP_SECONDS",
    "workers.database.MAX_STRIKES": "workers.writer.MAX_STRIKES",
    "workers.tools.diff": "sessions_app.tools.diff",
    "workers.tools.disk": "sessions_app.tools.disk",
    "workers.tools.files": "sessions_app.tools.disk",
    "workers.tools.files.edit": "sessions_app.tools.edit.edit",
    "workers.tools.files.read": "sessions_app.tools.read.read",
    "workers.tools.files.write": "sessions_app.tools.write.write",
    "workers.tools.finder": "sessions_app.tools.finder",
    "workers.tools.finder.SKIPPED": "sessions_app.tools.walking.SKIPPED",
    "workers.tools.guardian": "sessions_app.tools.guardian",
    "workers.tools.output": "sessions_app.tools.output",
    "workers.tools.process": "sessions_app.tools.process",
    "workers.tools.search": "sessions_app.tools.search",
    "workers.tools.search.glob": "sessions_app.tools.glob.glob",
    "workers.tools.search.grep": "sessions_app.tools.grep.grep",
    "workers.tools.shell": "sessions_app.tools.shell",
    "workers.tools.specs.Arguments": "sessions_app.tools.tool.Arguments",
    "workers.tools.specs.Edit": "sessions_app.tools.edit.Edit",
    "workers.tools.specs.FilePath": "sessions_app.tools.tool.FilePath",
    "workers.tools.specs.Glob": "sessions_app.tools.glob.Glob",
    "workers.tools.specs.Grep": "sessions_app.tools.grep.Grep",
    "workers.tools.specs.Read": "sessions_app.tools.read.Read",
    "workers.tools.specs.Shell": "sessions_app.tools.shell.Shell",
    "workers.tools.specs.Task": "sessions_app.tools.task.Task",
    "workers.tools.specs.Write": "sessions_app.tools.write.Write",
}
