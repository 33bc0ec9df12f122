"""Search through the API and the page. Like every test with a record, it runs on PostgreSQL too."""

import pytest

from sessions_app import actions, search
from sessions_app.models import SearchEntry
from sessions_app.values import Failure
from sessions_app.vocabulary import ErrorKind
from tests.support.record import OTHER_MODEL, call, text

LOG = "".join(f"tests/test_cart.py::test_case_{n} PASSED\n" for n in range(750))
SAID = {
    "请重构支付模块的测试": ["支付模块", "测试", "试", "支"],
    "ユーザー登録のバグを直して": ["登録", "バグ", "ﾊﾞｸﾞ"],
    "결제모듈을 고쳐줘": ["모듈", "결제"],
    "แก้ไขระบบชำระเงิน": ["ชำระเงิน"],
    "भुगतान प्रणाली": ["प्रणाली"],
    "Le café de Łódź": ["cafe", "CAFÉ", "cafe\N{COMBINING ACUTE ACCENT}", "lodz"],
    "Große Straße": ["strasse", "GROSSE"],
    "Ёлка, ΟΔΌΣ": ["елка", "οδος"],
    "كَتَبَ": ["كتب"],
    "İstanbul": ["istanbul"],
    "src/UserProfileCard.tsx": ["profile", "ProfileCard.tsx", "src/userprofile"],
    "修复OAuth登录 in 1e5abc": ["oauth", "1e5a", "修复oauth"],
}


@pytest.fixture(params=["looked up", "scanned"])
def found(request, api, monkeypatch):
    """A rare word and a common one are searched for in different ways."""
    scans = request.param == "scanned"
    monkeypatch.setattr(search, "_worth_scanning_for", lambda _, words, __: words if scans else [])
    return lambda q: [item["title"] for item in api.get("/sessions", q=q).json()["items"]]


def test_words_are_found_in_any_script(record, found):
    for number, prompt in enumerate(SAID):
        record.start(prompt, title=f"#{number}")

    missed = [
        query
        for number, queries in enumerate(SAID.values())
        for query in queries
        if found(query) != [f"#{number}"]
    ]
    assert missed == []
    assert found("模支") == found("प्राणी") == found("ハグ") == []


def test_what_a_person_saw_is_found(record, found):
    record.start("Unrelated")
    session = record.start("Seen", model=OTHER_MODEL)
    record.reply(
        session, call("write", path="billing/ledger_v2.py", content="def reconcile(): ...")
    )
    record.run_tool(session)
    record.reply(session, call("shell", command="pytest"))
    record.run_tool(session, f"{LOG}\x1b[31mZeroDivisionError\x1b[0m\n{LOG}")
    actions.add_note(session.pk, "Mind the aqueduct.", "ada")
    record.stream(session, text("A halfway thought"))
    record.stop(session)
    actions.submit_prompt(session.pk, "Again.", "ada")
    record.drop(session, failure=Failure(ErrorKind.INVALID_REQUEST, quote="Did you mean sonnet?"))

    queries = ["billing/ledger_v2.py", "reconcile", "zerodivisionerror", "aqueduct", "halfway"]
    queries += [OTHER_MODEL, "sonnet", "ledger aqueduct"]
    assert [query for query in queries if found(query) != ["Seen"]] == []


def test_the_page_finds_the_same(api, record):
    record.start("重构支付模块", title="Wanted")
    record.start("Other")
    api.client.force_login(api.user, backend="django.contrib.auth.backends.ModelBackend")
    page = api.client.get("/sessions/", {"q": "支付模块"}).text
    assert ("Wanted" in page, "Other" in page) == (True, False)


def test_a_large_file_and_a_large_output_add_little_to_the_index(record):
    words = " ".join(f"word{n}" for n in range(100_000))
    session = record.start()
    record.reply(session, call("write", path="words.txt", content=words))
    record.run_tool(session, words)
    assert sum(len(entry.text) for entry in SearchEntry.objects.all()) < 5000
