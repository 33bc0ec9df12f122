"""What the simulated model says in each demo session."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from workers.lab import Answer, ScriptedReply, Seen, call, http_error, reasoning, reply, reset

# How many of the session's attempts have not completed. A fault plays only while this is low,
# so a Resume succeeds on any worker, and a second demo fails just as the first did.
SETBACKS_HEADER = "x-demo-setbacks"
WORDS_PER_SECOND = 45
Step = Answer | Callable[[Seen], Answer]


@dataclass(frozen=True)
class Story:
    title: str
    prompt: str
    steps: Sequence[Step]
    approvals: str = "auto"
    # On a branch of the demo's repository, and not in a folder of its own.
    is_isolated: bool = False
    check: str = ""


def say(*parts: Any, **how: Any) -> ScriptedReply:
    return reply(*parts, **{"rate": WORDS_PER_SECOND, **how})


def at_first(setback: Answer, then: Answer, times: int = 1) -> Step:
    return lambda seen: setback if int(seen.headers[SETBACKS_HEADER]) < times else then


def dropped_at_first(*parts: Any) -> Step:
    return at_first(say(*parts, fault=reset("in_tool_input")), say(*parts))


def delegate(story: Story) -> Any:
    return call("task", description=story.title, prompt=story.prompt)


_TESTS = "python3 -m unittest"
RUN_TESTS = call("shell", command=_TESTS)
CLEAN_RUN = Story(
    "Fix the rounding of invoice totals",
    "Some invoices are a cent short. Find out why, and fix it.",
    [
        say(
            reasoning("A cent short suggests truncation. The tests may show it already."),
            "I'll run the tests and see where totals are rounded.",
            RUN_TESTS,
            call("grep", pattern="quantize"),
        ),
        say(
            "`total` rounds down, so 0.595 becomes 0.59. Invoices should round half up.",
            call(
                "edit",
                path="ledger/invoice.py",
                old="import ROUND_DOWN",
                new="import ROUND_HALF_UP",
            ),
            call("edit", path="ledger/invoice.py", old="=ROUND_DOWN", new="=ROUND_HALF_UP"),
            RUN_TESTS,
        ),
        say(
            "The `total` function cut off fractions of a cent. It now rounds them half up.\n\n"
            "```python\nreturn gross.quantize(CENT, rounding=ROUND_HALF_UP)\n```\n\n"
            "Both tests pass. Invoices that were already issued are unchanged."
        ),
    ],
    is_isolated=True,
    check=_TESTS,
)
_EXACT_SUM = """\
    gross = sum(prices) * (1 + tax_rate)
    return gross.quantize(CENT, rounding=ROUND_DOWN)"""
_FLOAT_SUM = "    return sum(map(float, prices)) * (1 + float(tax_rate))"
_ROUNDED_SUM = "    return round(sum(map(float, prices)) * (1 + float(tax_rate)), 2)"
FAILED_CHECK = Story(
    "Speed up invoice totals",
    "The monthly run spends most of its time in `total`. Make it faster.",
    [
        say("I'll read it first.", call("read", path="ledger/invoice.py")),
        say(
            "`Decimal` arithmetic is slow, so I'll use floats.",
            call("edit", path="ledger/invoice.py", old=_EXACT_SUM, new=_FLOAT_SUM),
        ),
        say("`total` now adds floats, and its results are the same."),
        say(
            "The result has to be rounded to cents.",
            call("edit", path="ledger/invoice.py", old=_FLOAT_SUM, new=_ROUNDED_SUM),
        ),
        say("`total` now adds floats and rounds to cents. The tests should pass."),
    ],
    is_isolated=True,
    check=_TESTS,
)
# It is the last file that the script writes before its slow step.
WRITTEN_BEFORE_THE_KILL = "schema/invoices.sql"
KILLED_COMMAND = Story(
    "Split the schema by table",
    "Give each table in schema.sql a file of its own.",
    [
        say("There is a script for that.", call("shell", command="sh scripts/split_schema.sh")),
        say(
            "The script was cut off after two of the three tables. I'll write only the third.",
            call("shell", command="grep 'TABLE refunds' schema.sql > schema/refunds.sql"),
        ),
        say("`schema/` now has a file for each of `customers`, `invoices` and `refunds`."),
    ],
    is_isolated=True,
)
RATE_LIMITED = Story(
    "Document the ledger package",
    "Write a short README for the ledger package.",
    [
        at_first(
            http_error(429, retry_after=6),
            say("I'll read the code first.", call("read", path="ledger/invoice.py")),
            times=2,
        ),
        say(
            call(
                "write",
                path="README.md",
                content="# ledger\n\n`total(prices, tax_rate)` adds tax.\n",
            )
        ),
        say("I wrote `README.md`. It covers `total`, the package's one public function."),
    ],
    is_isolated=True,
)
NOT_RUN = Story(
    "Package release 1.1",
    "Build the source archive for release 1.1.",
    [
        dropped_at_first(
            "I'll pack the sources and list the archive to check it.",
            call("shell", command="tar -czf build/ledger-1.1.tar.gz ledger && ls build"),
        ),
        say("The archive is `build/ledger-1.1.tar.gz`."),
    ],
)
APPROVAL = Story(
    "Clear out old build logs",
    "Delete the logs that earlier builds left behind.",
    [
        say("I'll see what is there.", call("glob", pattern="build/*.log")),
        say("There are two, both from past releases.", call("shell", command="rm -v build/*.log")),
        lambda seen: say(
            "I left the logs in place, as you asked."
            if seen.results[-1].text.startswith("Not run")
            else "Both logs are deleted."
        ),
    ],
    approvals="ask",
)
_PLAN = (
    "Here is a plan in three steps.\n\n"
    "1. **Add a currency to every amount.** Store it beside the value, with EUR for the rows that "
    "exist, so that nothing changes meaning.\n"
    "2. **Round by currency.** `CENT` assumes two decimals, but the yen has none and the dinar has "
    "three. Look the exponent up instead.\n"
    "3. **Refuse mixed sums.** `total` should raise an error when its prices differ in currency, "
    "and leave conversion to the caller.\n\n"
    "The first step can ship alone."
)
ABORTED = Story(
    "Plan support for more currencies",
    "How should the ledger take on more currencies? Plan it, but change nothing.",
    [at_first(say(_PLAN, rate=8), say(_PLAN))],
)
_SOAK = "for n in 1 2 3 4 5; do echo {batch}.$n; python3 -m unittest -qk tax; sleep 4; done"
LONG_RUN = Story(
    "Soak-test the invoice totals",
    "Run the tax test over and over for two minutes, and tell me if it is flaky.",
    [
        *(
            say(
                f"Batch {batch} of 6.",
                call("shell", command=_SOAK.format(batch=batch)),
            )
            for batch in range(1, 7)
        ),
        say("All 30 runs passed, so I saw no sign of flakiness."),
    ],
)

WRITE_MIGRATION = Story(
    "Write the migration",
    "Write a migration that adds integer cents to the invoices table.",
    [
        say(call("write", path="cents.sql", content="ALTER TABLE invoices ADD cents integer;\n")),
        say("`cents.sql` adds the column `invoices.cents`."),
    ],
)
FIND_CALLERS = Story(
    "Find code that uses floats",
    "List the Python code that treats money as a float.",
    [
        say(call("grep", pattern="float|Decimal", path="ledger")),
        say("None does: `ledger/invoice.py` uses `Decimal` throughout."),
    ],
)
SURVEY = Story(
    "Survey the schema",
    "Find every column in schema.sql that stores money.",
    [
        say(
            "I'll list the tables.",
            call("shell", command="cut -d' ' -f3 schema.sql | tee -a tables.txt"),
        ),
        dropped_at_first(
            "Three tables. Now the money columns.", call("shell", command="grep -n real schema.sql")
        ),
        say("Two columns store money as `real`: `invoices.amount` and `refunds.amount`."),
    ],
)
SUBAGENTS = [WRITE_MIGRATION, FIND_CALLERS, SURVEY]
_WHOLE_ANSWER = say(
    "The survey found a second money column, `refunds.amount`, which `cents.sql` does not cover. "
    "Add `ALTER TABLE refunds ADD cents integer;` before you run it."
)
_PARTIAL_ANSWER = say(
    "`cents.sql` moves invoices to integer cents, and no Python code needs to change. "
    "The survey of the schema did not finish, so other tables may hold money too."
)


def _conclude(seen: Seen) -> Answer:
    heard = [*seen.user_texts, *(result.text for result in seen.results)]
    return _WHOLE_ANSWER if any("refunds.amount" in text for text in heard) else _PARTIAL_ANSWER


DROPPED_SUBAGENT = Story(
    "Migrate billing to integer cents",
    "Move the billing tables from floats to integer cents.",
    [say("I'll split this in three.", *map(delegate, SUBAGENTS)), _conclude, _conclude],
)

ON_ANY_WORKER = [
    *(CLEAN_RUN, FAILED_CHECK, RATE_LIMITED),
    *(NOT_RUN, APPROVAL, LONG_RUN, DROPPED_SUBAGENT),
]
EVERY_STORY = [*ON_ANY_WORKER, KILLED_COMMAND, ABORTED, *SUBAGENTS]
OUT_OF_SCRIPT = say("This model is simulated, and its script has ended. Add a provider to go on.")
