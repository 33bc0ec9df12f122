from tests.api.conftest import api
from tests.pages.conftest import operator

__all__ = ["api", "operator"]
