"""The small billing project that each demo session finds in its scratch workspace."""

from pathlib import Path

FILES = {
    "ledger/__init__.py": "",
    "ledger/invoice.py": '''\
from decimal import ROUND_DOWN, Decimal

CENT = Decimal("0.01")


def total(prices, tax_rate):
    """The sum of the prices with tax, to the cent."""
    gross = sum(prices) * (1 + tax_rate)
    return gross.quantize(CENT, rounding=ROUND_DOWN)
''',
    "test_invoice.py": """\
import unittest
from decimal import Decimal

from ledger.invoice import total


class TotalTest(unittest.TestCase):
    def test_adds_tax(self):
        self.assertEqual(total([Decimal("10")], Decimal("0.2")), Decimal("12.00"))

    def test_rounds_half_a_cent_up(self):
        self.assertEqual(total([Decimal("0.50")], Decimal("0.19")), Decimal("0.60"))
""",
    "schema.sql": """\
CREATE TABLE customers (id integer PRIMARY KEY, name text NOT NULL);
CREATE TABLE invoices (id integer PRIMARY KEY, customer_id integer, amount real);
CREATE TABLE refunds (id integer PRIMARY KEY, invoice_id integer, amount real);
""",
    "build/ledger-0.9.log": "Built ledger 0.9\n",
    "build/ledger-1.0.log": "Built ledger 1.0\n",
}


def write_to(workspace: Path) -> None:
    for name, content in FILES.items():
        (workspace / name).parent.mkdir(exist_ok=True)
        (workspace / name).write_text(content)
