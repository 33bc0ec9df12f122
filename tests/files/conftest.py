import pytest

from sessions_app.files import scanning
from tests.files.desk import Desk
from tests.review.conftest import projects, source  # noqa: F401

# From how many files on the index is used.
WAYS = {"many": 1, "mixed": 4}


@pytest.fixture
def desk(record, projects):  # noqa: F811
    return Desk(record, projects)


@pytest.fixture(params=["few", *(pytest.param(way, marks=pytest.mark.slow) for way in WAYS)])
def every_way(request, monkeypatch):
    """A few files are read by the scan itself, and many through git's index."""
    if request.param in WAYS:
        monkeypatch.setattr(scanning, "_MANY", WAYS[request.param])
