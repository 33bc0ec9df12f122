import pytest
from msgspec.structs import replace

from sessions_app.config.schema import Watch
from tests.mirrors.claude_code.homes import follower_of


@pytest.fixture
def follower(tmp_path, settings, audited):
    (tmp_path / "sessions").mkdir()
    watch = Watch(name="codex", kind="codex", path=str(tmp_path), command=["false"])
    runner = replace(settings.TURNWATCH.runner, lease_seconds=600)
    settings.TURNWATCH = replace(settings.TURNWATCH, watch=[watch], runner=runner)
    return follower_of(watch)
