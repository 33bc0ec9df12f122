import pytest

from tests.files.desk import Desk
from tests.review.conftest import projects, source  # noqa: F401


@pytest.fixture
def desk(record, projects):  # noqa: F811
    return Desk(record, projects)
