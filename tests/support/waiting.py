import time

# Generous, because a loaded machine must not fail a test. A passing test never waits this long.
PATIENCE_SECONDS = 60


def wait_until(condition, what="the condition", timeout=PATIENCE_SECONDS):
    """Polls until `condition()` is truthy, and returns that. `what` may be a function."""
    deadline = time.monotonic() + timeout
    pause = 0.02
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"Waited {timeout} s for {what() if callable(what) else what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.4)  # A look can cost as much CPU as the work it waits for.
    return result
