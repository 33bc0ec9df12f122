"""A night's work with every state in it, built through the lifecycle."""

from sessions_app import actions
from sessions_app.values import Failure
from sessions_app.vocabulary import Ending, ErrorKind
from tests.support.record import (
    RATE_LIMITED,
    UNAUTHORIZED,
    Record,
    call,
    cut_call,
    reasoning,
    task,
    text,
)

ANSWER = """The billing tables are migrated, apart from the **legacy invoices**.

## What changed

- `invoices.total` is now `numeric(12, 2)`, see [the notes](https://example.com/notes)
- [x] The backfill runs in batches of 500

```python
def backfill(apps, schema_editor):
    # One batch at a time, so that no lock is held for long.
    for batch in batched(apps.get_model("billing", "Invoice").objects.all(), 500):
        save_totals(batch)
```

| Table | Rows | Time |
| --- | ---: | ---: |
| invoices | 48,210 | 9.1 s |
| payments | 51,877 | 4.3 s |
"""
DIFF = """--- a/billing/models.py
+++ b/billing/models.py
@@ -14,3 +14,3 @@
 class Invoice(models.Model):
-    total = models.FloatField()
+    total = models.DecimalField(max_digits=12, decimal_places=2)
     issued_at = models.DateTimeField()
"""
TEST_RUN = "".join(f"tests/test_billing.py::test_case_{n} PASSED\n" for n in range(30))


def build(model, record=None):
    """Returns the ids of its sessions, by name."""
    record = record or Record()
    builders = (migration, cut_off, in_doubt, asking, retrying, working, finished, refused)
    sessions = {builder.__name__: builder(record, model) for builder in builders}
    return {name: str(session.pk) for name, session in sessions.items()}


def build_choice(model):
    """Returns the id of a session whose Dismiss asks about a dropped child and a held prompt."""
    record = Record()
    session = record.start("Split the orders service", model=model)
    actions.submit_prompt(session.pk, "Then deploy it.", "admin")
    record.reply(session, task("List its callers"))
    record.drop(record.children(session)[0], text("So far"))
    record.drop(session, failure=UNAUTHORIZED)
    return str(session.pk)


def migration(record, model):
    prompt = "Migrate the billing tables to decimal amounts, and check that the totals agree."
    session = record.start(prompt, model=model, title="Migrate billing")
    record.drop(session, failure=RATE_LIMITED)
    record.drop(session, text("I'll run the tests first."), cut_call("shell"))
    actions.resume(session.pk, "admin")
    plan = reasoning("A baseline tells me which failures are mine.")
    record.reply(session, plan, text("I'll run the tests first."), call("shell", command="pytest"))
    record.run_tool(session, TEST_RUN, summary="exit 0", exit_code=0)
    change = call("edit", path="billing/models.py", old="Float", new="Decimal")
    record.reply(session, call("read", path="billing/models.py"), change)
    record.run_tool(session, "class Invoice:\n    ...", summary="84 lines")
    record.run_tool(session, "Edited.", summary="+1 -1", diff=DIFF)
    record.reply(session, task("Write the migration"), task("Survey the schema"))
    writer, surveyor = record.children(session)
    for child in (writer, surveyor):
        record.reply(child, call("grep", pattern="FloatField"))
        record.run_tool(child, "billing/models.py:15", summary="1 match")
    record.reply(writer, text("The migration is written."))
    record.drop(surveyor, text("The legacy tables use"))
    record.reply(session, text(ANSWER))
    return session


def cut_off(record, model):
    for title in ("Document the webhooks", "Port the CSV export to streaming"):
        session = record.start(f"{title}.", model=model, title=title)
        record.drop(session, text("I will start with the entry point, and"), cut_call("shell"))
    actions.submit_prompt(session.pk, "Add a test, too.", "admin")
    record.drop(session, text("First the"))
    return session


def in_doubt(record, model):
    session = record.start("Rotate the staging keys", model=model)
    record.reply(session, call("shell", command="./rotate.sh --env staging"))
    record.lose_worker(session)
    return session


def asking(record, model):
    session = record.start("Fix the flaky checkout test", model=model, approvals="ask")
    record.reply(session, text("Two lines of inquiry."), task("Bisect"), task("Pin the clock"))
    bisect, clock = record.children(session)
    record.reply(bisect, call("shell", command="git bisect reset"))
    record.reply(clock, call("edit", path="tests/cart.py", old="now = time()", new="now = FIXED"))
    return session


def retrying(record, model):
    session = record.start("Triage last week's crash reports", model=model)
    record.drop(session, failure=Failure(ErrorKind.RATE_LIMIT, transient=True, retry_after=900))
    return session


def working(record, model):
    session = record.start("Upgrade Django to 5.2", model=model, budget_usd=5)
    for command, ok in (("pip install -U django", True), ("pytest -x", False), ("ruff .", True)):
        record.reply(session, call("shell", command=command))
        output = "Done." if ok else "FAILED tests/test_forms.py::test_widget - TypeError"
        record.run_tool(session, output, ok, summary=f"exit {int(not ok)}")
    record.reply(session, text("Now the whole suite."), call("shell", command="pytest -q"))
    actions.add_note(session.pk, "Leave the admin's templates alone.", "admin")
    actions.submit_prompt(session.pk, "Then update the changelog.", "admin")
    return session


def finished(record, model):
    session = record.start("Explain the cache's eviction rules", model=model)
    record.reply(session, text("Entries leave by age first, and then by"), ending=Ending.LENGTH)
    return session


def refused(record, model):
    session = record.start("Translate the onboarding emails", model=model)
    record.drop(session, failure=UNAUTHORIZED)
    return session
