"""Folders as Claude Code keeps them, and a follower that a test drives round by round."""

from pathlib import Path

from sessions_app.mirrors import sources
from sessions_app.mirrors.transcripts.following import Follower
from sessions_app.mirrors.watching.claim import Claim
from sessions_app.models import Session
from tests.mirrors.claude_code import transcripts
from tests.mirrors.made import outline

RECORDED = Path(__file__).parent / "recorded"


def follower_of(watch, caught_up_to=None):
    claim = Claim(watch.name)
    claim.take()
    claim.confirm_contact([])
    follower = Follower(sources.registry()[watch.kind], watch, claim, caught_up_to)
    follower.recall()
    follower.claim = claim
    return follower


class Transcript(transcripts.Transcript):
    @property
    def session(self):
        return Session.objects.get(external_id=self.id)

    @property
    def outline(self):
        return outline(self.session)
