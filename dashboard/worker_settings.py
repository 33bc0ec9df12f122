"""What every process needs. Workers load only this, and so none of the web's code."""

import os

from dashboard import environment
from dashboard.data_folder import DataFolder
from sessions_app import inheritance
from sessions_app.config import last_good

_folder = DataFolder.open()

DATA_DIR = _folder.path
WORKSPACES_DIR = environment.workspaces_dir(_folder)
TURNWATCH, SETTINGS_STAMP = last_good.load(DATA_DIR, os.environ)
PUBLIC_URL = environment.public_url(_folder)
REDIS_URL = environment.redis_url(_folder)
CELERY_BROKER_URL = environment.broker_url(REDIS_URL)

DEBUG = False
SECRET_KEY = environment.secret_key(_folder)
INSTALLED_APPS = ["sessions_app"]
DATABASES = {"default": environment.database(_folder, TURNWATCH.runner.lease_seconds)}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

USE_I18N = False
USE_TZ = True
TIME_ZONE = "UTC"
inheritance.note_time_zone()

_level = environment.choice("TURNWATCH_LOG_LEVEL", ["debug", "info", "warning", "error"], "warning")
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"line": {"format": "%(asctime)s %(levelname)s %(name)s: %(message)s"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "line"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        **{name: {"level": _level.upper()} for name in ("dashboard", "sessions_app", "workers")},
        "django": {"handlers": [], "level": "WARNING"},
        # A 4xx is the client's news, and the pool repeats what the failed query will say.
        "django.request": {"level": "ERROR"},
        "channels_redis.pubsub": {"level": "CRITICAL"},  # A traceback a second in an outage.
        "psycopg.pool": {"level": "ERROR"},
    },
}
