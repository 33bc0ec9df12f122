"""Answers what the Settings page asks a worker to try."""

import asyncio
import socket
import time
from typing import assert_never

import msgspec
from django.conf import settings
from django.db import connection

from sessions_app.checkup import Condition, Diagnosis, check_settings_file, of_this_machine
from sessions_app.setup import editing, reloading, trials
from sessions_app.setup.trials import TRY_SECONDS, Answer, Question, Trial
from workers import checkup
from workers.providers import model_lists


def serve(message: str) -> None:
    question = msgspec.json.decode(message, type=Question)
    if time.time() > question.until:
        return  # No one waits any more, and a request is billed.
    reloading.catch_up()
    try:
        answer = _answer(question)
    finally:
        connection.close()
    trials.reply(question, msgspec.structs.replace(answer, worker=socket.gethostname()))


def _answer(question: Question) -> Answer:
    match question.trial:
        case Trial.MACHINE:
            return Answer([check_settings_file(), *of_this_machine()])
        case Trial.EVERYTHING:
            found = [check_settings_file(), *of_this_machine()]
            return Answer(found + asyncio.run(checkup.of_the_settings(TRY_SECONDS)))
        case Trial.PROVIDER | Trial.MODELS:
            return asyncio.run(_about_a_provider(question))
        case _:
            assert_never(question.trial)


async def _about_a_provider(question: Question) -> Answer:
    name, subject = question.provider, f"Provider {question.provider}"
    provider = settings.TURNWATCH.providers.get(name)
    if provider is None or editing.version_of(provider) != question.version:
        sentence = (
            f"The worker has other settings for {name} than this page. Give every process the "
            "same settings file, variables and TURNWATCH_SECRET_KEY."
        )
        return Answer([Diagnosis(subject, Condition.FAULT, sentence)])
    if question.trial is Trial.PROVIDER:
        return Answer([await checkup.check_provider(name, provider, TRY_SECONDS)])
    try:
        return Answer(models=await model_lists.fetch(name, provider))
    except model_lists.NoList as cause:
        return Answer([Diagnosis(subject, Condition.SKIPPED, str(cause))])
