"""Asks a worker to try the settings, since it is the workers' network and variables that count.

Only names travel. The worker reads its own settings, and answers on a Redis list.
"""

import time
from enum import StrEnum
from uuid import uuid4

import msgspec
import redis
from django.db import connection

from sessions_app import doorbell, tasks
from sessions_app.checkup import Condition, Diagnosis
from sessions_app.models import Worker

# Both are under the minute after which browsers' scripts and proxies give up.
TRY_SECONDS = 45
WAIT_SECONDS = 55


class Trial(StrEnum):
    MACHINE = "machine"
    EVERYTHING = "everything"
    PROVIDER = "provider"
    MODELS = "models"


class Question(msgspec.Struct, frozen=True):
    trial: Trial
    provider: str = ""
    # The provider's, as the asker has it.
    version: str = ""
    reply_to: str = ""
    until: float = 0


class Answer(msgspec.Struct, frozen=True):
    diagnoses: list[Diagnosis] = []
    models: list[str] = []
    worker: str = ""


def ask(trial: Trial, provider: str = "", version: str = "") -> Answer:
    """Blocks until the answer has come, which may be that none did."""
    if not Worker.objects.alive().filter(draining=False).exists():
        return _unanswered("No worker is running, so nothing was tried. Start `turnwatch worker`.")
    if not connection.in_atomic_block:
        connection.close()
    reply_to, until = f"turnwatch:trial:{uuid4().hex}", time.time() + WAIT_SECONDS
    question = Question(trial, provider, version, reply_to, until)
    try:
        with doorbell.connect() as client:
            client.ping()
            tasks.send(tasks.TRY_SETTINGS, msgspec.json.encode(question).decode())
            while time.time() < until:
                if popped := client.blpop([reply_to], timeout=1):
                    return msgspec.json.decode(popped[1], type=Answer)
    except (redis.RedisError, OSError):
        return _unanswered("Redis is away, so no worker could be asked.")
    return _unanswered(f"No worker answered in {WAIT_SECONDS} s. All their slots may be in use.")


def reply(question: Question, answer: Answer) -> None:
    with doorbell.connect() as client, client.pipeline() as pipeline:
        pipeline.rpush(question.reply_to, msgspec.json.encode(answer))
        pipeline.expire(question.reply_to, WAIT_SECONDS).execute()


def _unanswered(sentence: str) -> Answer:
    return Answer([Diagnosis("Worker", Condition.SKIPPED, sentence)])
