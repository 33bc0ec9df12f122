"""States that a person has to deal with, and the forms that pages offer for them."""

from tests.support.record import task, text

ADMIN_LIST = "/admin/sessions_app/session/"


def cut_session(record, **options):
    session = record.start(**options)
    record.drop(session, text("Hm"))
    return session


def family(record, count=1, **options):
    root = record.start(**options)
    record.reply(root, *(task(f"Child {number}") for number in range(count)))
    return root, *record.children(root)


def out_of_budget(record):
    """A parent and two children, each ended by the budget."""
    root, *children = family(record, 2, budget_usd=0.001)
    for session in (*children, root):
        record.advance(session)
    return root, *children


def hidden_fields(scope):
    """What a form sends by itself."""
    sent = {}
    for field in scope.all("input", type="hidden"):
        sent.setdefault(field.attributes["name"], []).append(field.attributes.get("value", ""))
    return sent


def form_to(scope, path):
    return hidden_fields(scope.all("form", hx_post=path)[0])


def in_the_admin(client, action, *sessions, **more):
    data = {"action": action, "_selected_action": [s.pk for s in sessions], "index": 0, **more}
    return client.post(ADMIN_LIST, data, follow=True).text
