"""Records the real Codex: python -m tests.live.record_codex BINARY FOLDER [CASE...]

Each case of `codex_cases.py` becomes a folder with its rollouts and `truth.txt`. It all runs
under bubblewrap, with an empty home and no network but loopback.
"""

import json
import re

from tests.live import recording
from tests.live.codex import Codex
from tests.live.codex_cases import CASES

# Codex's own prompts, and bulk that says nothing of what happened.
_LEFT_OUT = {
    *("base_instructions", "collaboration_mode", "context_window", "developer_instructions"),
    *("internal_chat_message_metadata_passthrough", "latest_token_usage_record"),
    *("parsed_cmd", "permission_profile", "rate_limits", "replacement_history", "state"),
    *("replacement_history_metadata", "resume_metadata", "retained_context", "root_turn_id"),
    *("thread_settings", "thread_token_usage", "turn_attribution", "turn_token_usage"),
    *("user_instructions", "sandbox_policy", "file_system_sandbox_policy", "truncation_policy"),
    *("tools", "thread_id", "runtime_workspace_roots", "annotations", "logprobs", "text_elements"),
    *("client_authored", "fallback_token_limit_override", "retained_source", "user_input_order"),
}
_ADVICE = re.compile(r"(?s)\AAnother language model.*:\n|\n\nThis agent's turn failed.*")


def trimmed(value):
    if isinstance(value, list):
        return list(map(trimmed, value))
    if not isinstance(value, dict):
        return _ADVICE.sub("", value) if isinstance(value, str) else value
    is_context = value.get("role") in ("developer", "user")
    if is_context and "<subagent_notification>" not in json.dumps(value):
        value = value | {"content": [{"type": "input_text", "text": "[cut]"}]}
    return {key: trimmed(each) for key, each in value.items() if key not in _LEFT_OUT}


def save(codex, folder):
    for path in codex.rollouts():
        recording.copy_rows(path, folder / path.name, trimmed)


def tool(binary, lab):
    return Codex(binary, recording.HOME, recording.WORKSPACE, lab)


if __name__ == "__main__":
    recording.main(__spec__.name, CASES, tool, save, depth=1)
