"""Reads the rows about usage, which are also all that tells where a request ends."""

import re
from typing import Any

from sessions_app.mirrors.codex.conversation import Conversation
from sessions_app.mirrors.codex.shapes import Tokens, Totals, UsageRecord, convert

# The oldest versions that were seen to count once a request, and to record each response's usage.
_FIRST_RECENT_VERSION, _FIRST_VERSION_WITH_RECORDS = (0, 145), (0, 160)


class Tally:
    def __init__(self, talk: Conversation) -> None:
        self._talk = talk
        self._has_records = False
        self._responses: set[str] = set()
        self._total: Tokens | None = None

    def written_by(self, cli_version: str) -> None:
        version = tuple(map(int, re.findall(r"\d{1,6}", cli_version)[:2]))
        self._talk.is_recent = version >= _FIRST_RECENT_VERSION
        self._has_records = version >= _FIRST_VERSION_WITH_RECORDS

    def record(self, record: UsageRecord, at: int) -> None:
        self._talk.is_recent = self._has_records = True
        if not record.response_id or record.response_id not in self._responses:
            self._responses.add(record.response_id)
            self._talk.finish(record.usage.usage(), at)

    def inherit(self, info: Any) -> None:
        """Another session's running total, from which this one's goes on."""
        if info:
            self._total = convert(info, Totals).total_token_usage

    def count(self, info: Any, at: int) -> None:
        """Older versions tell of a response only by a running total that has grown."""
        is_over = self._talk.is_recent
        if info and not self._has_records:
            totals = convert(info, Totals)
            usage = totals.last_token_usage.usage()
            if usage and totals.total_token_usage != self._total:
                self._talk.finish(usage, at)
                is_over = True
            self._total = totals.total_token_usage
        if is_over:
            self._talk.counted(at)
