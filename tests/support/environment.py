"""Keeps the developer's own installation, home, keys and cloud accounts out of the tests."""

import atexit
import shutil
import sys
import tempfile
from pathlib import Path

SCRUBBED = (
    *("ANTHROPIC_", "AWS_", "AZURE_", "GEMINI_", "GOOGLE_", "OPENAI_"),
    *("OPENCODE_PASSWORD", "OPENCODE_SERVER_", "REDIS_URL", "TURNWATCH_"),
    *("CLAUDE_CONFIG_DIR", "CODEX_HOME"),
)
KEPT = "TURNWATCH_TEST_"

# With no credentials, botocore and google-auth would ask a cloud's metadata address for some.
DUMMIES = {
    "AWS_ACCESS_KEY_ID": "test-access-key",
    "AWS_SECRET_ACCESS_KEY": "test-secret-key",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": "/dev/null",
    "AWS_SHARED_CREDENTIALS_FILE": "/dev/null",
    "GOOGLE_APPLICATION_CREDENTIALS": "/dev/null",
    "NO_GCE_CHECK": "true",
    "no_proxy": "127.0.0.1,localhost,::1",
}


def isolate(environ):
    for name in list(environ):
        if name.startswith(SCRUBBED) and not name.startswith(KEPT):
            del environ[name]
    environ.update(DUMMIES)
    # Playwright keeps its browsers in the real home.
    caches = "Library/Caches" if sys.platform == "darwin" else ".cache"
    caches = environ.get("XDG_CACHE_HOME") or Path.home() / caches
    environ.setdefault("PLAYWRIGHT_BROWSERS_PATH", f"{caches}/ms-playwright")
    # The first visit looks in the home for other tools' sessions.
    environ["HOME"] = tempfile.mkdtemp(prefix="turnwatch-home-")
    atexit.register(shutil.rmtree, environ["HOME"], ignore_errors=True)
    return environ
