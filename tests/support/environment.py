"""Keeps the developer's own installation, keys and cloud accounts out of the tests."""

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
    return environ
