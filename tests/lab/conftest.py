import pytest

from workers.lab import Lab


@pytest.fixture
def lab():
    """A lab of the test's own, so that any marker and any gate's name is free."""
    with Lab() as running:
        yield running
