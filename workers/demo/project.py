"""The small billing project that the demo's sessions work on."""

from contextlib import suppress
from itertools import count
from pathlib import Path

from sessions_app import workspaces
from sessions_app.files import git

_AUTHOR = {"user.name": "Turnwatch demo", "user.email": "demo@localhost"}
FILES = {
    ".gitignore": "__pycache__/\n",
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
    "scripts/split_schema.sh": """\
set -e
mkdir -p schema
for table in customers invoices refunds; do
    # Stands in for a slow step, which gives the demo time to kill the worker.
    [ "$table" != refunds ] || sleep 120
    grep "TABLE $table" schema.sql > "schema/$table.sql"
    echo "Wrote schema/$table.sql"
done
""",
    "build/ledger-0.9.log": "Built ledger 0.9\n",
    "build/ledger-1.0.log": "Built ledger 1.0\n",
}


def write_to(workspace: Path) -> None:
    for name, content in FILES.items():
        (workspace / name).parent.mkdir(exist_ok=True)
        (workspace / name).write_text(content)


def make_repository() -> Path:
    """A new one for each play, since the last one's fix may have been merged."""
    folder = _new_folder()
    write_to(folder)
    git.run("init", "--initial-branch=main", cwd=folder)
    git.run("add", ".", cwd=folder)
    git.run("commit", "--message=Add the ledger", cwd=folder, config=_AUTHOR)
    return folder


def _new_folder() -> Path:
    numbers = count(2)
    folder = workspaces.demo_folder() / "ledger"
    folder.parent.mkdir(parents=True, exist_ok=True)
    while True:
        with suppress(FileExistsError):
            folder.mkdir()
            return folder
        folder = folder.with_name(f"ledger-{next(numbers)}")
