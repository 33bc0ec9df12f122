import pytest

from dashboard.access.roles import Role
from tests.api.caller import Caller


@pytest.fixture
def api(record):
    return Caller.with_role(Role.OPERATOR)
