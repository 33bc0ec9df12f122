import pytest

from tests.pages.visitor import Visitor


@pytest.fixture
def operator(record):
    return Visitor("operator")


@pytest.fixture
def viewer(record):
    return Visitor("viewer")
