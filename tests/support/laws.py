"""The audit that ends a test. Building its queries costs far more than running them."""

from functools import cache

from django.db import connection

from sessions_app import audit
from sessions_app.models.process import lease_length


def breaches():
    """As `audit.breaches`, which is asked only once one of its queries has found a row."""
    with connection.cursor() as cursor:
        for statement in _statements(lease_length()):
            cursor.execute(*statement)
            if cursor.fetchone():
                return audit.breaches()
    return []


@cache
def _statements(lease):
    """For each length of lease, since that is part of them."""
    return [rows.values("pk").query.sql_with_params() for _, _, rows in audit.Checks()]
