import pytest

from tests.providers.caller import Caller
from workers.lab import TRANSPORTS, Lab


@pytest.fixture
def lab():
    with Lab() as running:
        yield running


@pytest.fixture
def caller(lab):
    with Caller() as running:
        yield running


@pytest.fixture(params=TRANSPORTS, ids="-".join)
def provider(request, lab):
    """Each protocol, over each of its transports."""
    return lab.provider(*request.param)
