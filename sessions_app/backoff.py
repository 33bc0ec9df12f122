import random

from sessions_app.config.schema import Runner

MAX_BACKOFF_SECONDS = 60


def backoff_seconds(runner: Runner, failures: int) -> float:
    """The wait after so many failures in a row. Jitter keeps a fleet from retrying in step."""
    doubled: float = runner.backoff_seconds * 2 ** min(failures - 1, 30)
    return min(doubled, max(MAX_BACKOFF_SECONDS, runner.backoff_seconds)) * random.uniform(0.8, 1)
