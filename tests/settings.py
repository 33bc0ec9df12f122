"""The real settings, read in a clean environment with a throwaway data folder."""

import atexit
import os
import shutil
import tempfile

from tests.support.environment import isolate

_data_dir = tempfile.mkdtemp(prefix="turnwatch-test-")
atexit.register(shutil.rmtree, _data_dir, ignore_errors=True)
isolate(os.environ)
os.environ["TURNWATCH_DATA_DIR"] = _data_dir

from dashboard.settings import *  # noqa: E402, F403
from dashboard.settings import DATABASES, MIDDLEWARE  # noqa: E402

_database = DATABASES["default"]
if "sqlite" in _database["ENGINE"]:
    # A file, because threads write to it. No test cuts the power, so it need not be synced.
    _database["TEST"] = {"NAME": f"{_data_dir}/test.sqlite3"}
    _database["OPTIONS"]["init_command"] += "; PRAGMA synchronous=OFF"
else:
    _database["TEST"] = {"NAME": f"test_turnwatch_{os.getpid()}"}
    # A test's own transaction may idle for as long as the test likes.
    del _database["IDLE_IN_TRANSACTION_MS"]

PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
# Or each test's client would first index every static file. The stacks serve them.
MIDDLEWARE = [name for name in MIDDLEWARE if "servestatic" not in name]
