"""What `turnwatch doctor` finds, for any process to ask. `workers.checkup` has the rest."""

import os
import sys
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

import redis
from django.conf import settings
from django.db import DatabaseError, InterfaceError, connection
from django.db.migrations.executor import MigrationExecutor

from sessions_app import doorbell, health, sandbox
from sessions_app.files import git
from sessions_app.models import Worker
from sessions_app.setup import reloading


class Condition(StrEnum):
    OK = "ok"
    # Nothing is wrong, but it could not be tried.
    SKIPPED = "skipped"
    FAULT = "fault"


@dataclass(frozen=True)
class Diagnosis:
    subject: str
    condition: Condition
    # Of a fault, the cause and how to mend it.
    sentence: str


def of_this_machine() -> list[Diagnosis]:
    return [check_database(), check_redis(), check_git(), check_sandbox()]


def check_settings_file() -> Diagnosis:
    """For a running process. `doctor` itself does not start with a broken file."""
    if fault := reloading.state.fault:
        place = f"{reloading.path()}, line {fault.line}" if fault.line else reloading.path()
        return Diagnosis("Settings file", Condition.FAULT, f"{place}: {fault.cause}")
    if reloading.state.stamp is None:
        return Diagnosis("Settings file", Condition.OK, "There is none yet, and none is needed.")
    return Diagnosis("Settings file", Condition.OK, f"{reloading.path()} is in force.")


def check_database() -> Diagnosis:
    name = connection.settings_dict["NAME"]
    if connection.vendor == "sqlite" and not Path(name).exists():
        return Diagnosis("Database", Condition.SKIPPED, f"`turnwatch up` will make {name}.")
    try:
        fault = _fault_of_the_database()
        workers = 0 if fault else Worker.objects.alive().count()
    except (DatabaseError, InterfaceError) as error:
        cause = str(error).strip().partition("\n")[0]
        fault = f"{name} cannot be used: {cause}. {_database_advice()}"
    if fault:
        return Diagnosis("Database", Condition.FAULT, fault)
    found = f"{connection.display_name}, {name}. Live workers: {workers}."
    return Diagnosis("Database", Condition.OK, found)


def _fault_of_the_database() -> str:
    if connection.vendor == "postgresql":
        import psycopg

        # Without the pool, which would wait and then hide the cause.
        with connection.wrap_database_errors:
            psycopg.connect(**connection.get_connection_params()).close()
    executor = MigrationExecutor(connection)
    if executor.migration_plan(executor.loader.graph.leaf_nodes()):
        return "It needs migrating. Run `turnwatch prepare`."
    cause = health.report().cause
    return cause and f"{cause} {_database_advice()}"


def _database_advice() -> str:
    if connection.vendor == "sqlite":
        return "Check its disk and its permissions, or restore a backup."
    return "Check DATABASE_URL, and that the server is running and takes writes."


def check_redis() -> Diagnosis:
    try:
        with doorbell.connect() as client:
            client.ping()
    except (redis.RedisError, OSError, ValueError, TypeError) as error:
        if not os.environ.get("REDIS_URL"):
            return Diagnosis("Redis", Condition.SKIPPED, "It starts with `turnwatch up`.")
        advice = "Check REDIS_URL, and that the server is running."
        return Diagnosis("Redis", Condition.FAULT, f"{str(error).rstrip('.')}. {advice}")
    return Diagnosis("Redis", Condition.OK, "It answers.")


def check_git() -> Diagnosis:
    try:
        version = git.run("--version").decode(errors="replace").strip()
    except git.GitFailed as error:
        advice = "Isolation and the record of changed files need it. Install git."
        return Diagnosis("Git", Condition.FAULT, f"{error} {advice}")
    return Diagnosis("Git", Condition.OK, f"{version}.")


def check_sandbox() -> Diagnosis:
    if not (cause := sandbox.unavailable()):
        hosts = ", ".join(settings.TURNWATCH.sandbox.hosts) or "none"
        return Diagnosis("Sandbox", Condition.OK, f"A command ran in it. Allowed hosts: {hosts}.")
    # Elsewhere there is nothing to mend.
    return Diagnosis(
        "Sandbox", Condition.FAULT if sys.platform == "linux" else Condition.SKIPPED, cause
    )
