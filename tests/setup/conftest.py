import pytest

from sessions_app.config.schema import Config
from sessions_app.setup import reloading
from tests.pages.visitor import Visitor


class SettingsFile:
    def __init__(self, path):
        self.path = path

    def write(self, content):
        """As an editor would, and then as long as it takes this process to notice."""
        self.path.write_bytes(content.encode() if isinstance(content, str) else content)
        reloading.catch_up()

    @property
    def text(self):
        return self.path.read_text()


@pytest.fixture
def file(settings, monkeypatch, tmp_path):
    """This process follows a settings file of the test's own, which is not there yet."""
    settings.DATA_DIR, settings.TURNWATCH = tmp_path, Config()
    monkeypatch.setattr(reloading, "state", reloading.State(None))
    monkeypatch.setattr(reloading, "SETTLE_SECONDS", 0)
    return SettingsFile(reloading.path())


@pytest.fixture
def admin(db, file):
    return Visitor("admin")
