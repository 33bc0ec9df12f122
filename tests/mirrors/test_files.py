"""Files as people save them, and files that are not sessions."""

import io
import json
import zipfile

import pytest
from django.core.management import CommandError, call_command
from hypothesis import given, settings
from hypothesis import strategies as st

from sessions_app import archive, importing
from sessions_app.mirrors.opencode import formats
from sessions_app.mirrors.opencode.reading import judge
from sessions_app.models import Session
from sessions_app.refusals import Invalid, TooLarge
from tests.mirrors.made import V1, V2, export, import_bytes, load, outline, parts_of, turns_of

pytestmark = pytest.mark.usefixtures("audited")

ANSWER = "Fertig: 编译 🙂\u2028done"


def document(v):
    return export(v.user(), v.reply(v.ran(), finish="tool-calls"), v.reply(v.text(ANSWER)))


def dump(value, **options):
    return json.dumps(value, ensure_ascii=False, **options)


FORMS = {
    "export": lambda d: dump(d, indent=2),
    "compact export": dump,
    "list": lambda d: dump(d["messages"], indent=2),
    "newest first, in an envelope": lambda d: dump({"data": d["messages"][::-1], "cursor": {}}),
    "lines": lambda d: "\n".join(map(dump, d["messages"])) + "\n",
    "lines with a repeat": lambda d: "\n".join(map(dump, [*d["messages"], d["messages"][-1]])),
}
SAVINGS = {
    "BOM": lambda text: text.encode("utf-8-sig"),
    "PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 with no BOM": lambda text: text.encode("utf-16-be"),
    "blank lines": lambda text: ("\n\n" + text.replace("\n", "\n \n")).encode(),
    "banner": lambda text: f"Exporting session: ses_1\n{text}".encode(),
    "fence": lambda text: f"```json\n{text}\n```\n".encode(),
    "log lines": lambda text: f"[INFO] {{ready}}\r\n\x1b[0m[2027-01-01] ok\r\n{text}".encode(),
}


@pytest.mark.parametrize("v", [V1, V2])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_alike_however_it_was_saved(v, form):
    text = FORMS[form](document(v))
    clean = turns_of(load(text.encode()))
    assert clean[0].attempts[1].parts[0].text == ANSWER
    for saving, save in SAVINGS.items():
        Session.objects.all().delete()
        session = load(save(text))
        assert turns_of(session) == clean, saving
        assert session.original.content == save(text)


def test_one_file_may_hold_several_sessions():
    messages = [V1.user("One.", session="ses_a"), V1.user("Two.", session="ses_b")]
    assert len(import_bytes("\n".join(map(dump, messages)).encode())) == 2
    assert sorted(Session.objects.values_list("title", flat=True)) == ["One.", "Two."]


def test_text_that_no_database_takes_is_replaced():
    session = load(export(V2.user("a\0b"), V2.reply(V2.text("half \ud83d")), title="\0" * 300))
    assert (turns_of(session)[0].prompt, parts_of(session, "text")[0].text) == (
        "a\ufffdb",
        "half \ufffd",
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_file_that_is_cut_anywhere_is_said_to_be_cut_and_stores_nothing(encoding):
    content = dump(document(V1), indent=1).encode(encoding)
    for length in range(8, len(content), 3):
        with pytest.raises(
            Invalid, match=r"^cut.json: Line \d+, column \d+: the file is cut short"
        ):
            import_bytes(content[:length], "cut.json")
    assert not Session.objects.exists()


GOOD_LINE = dump(V2.user())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (" \n", "It is empty."),
        (
            "<!doctype html>\n<p>",
            "Line 1, column 1: this is not JSON: it begins with '<!doctype html>'",
        ),
        ('data: {"type": "server.connected"}', "this is a stream of events"),
        ('{"name": "app"}', "The top level: this is an object with the keys 'name', not a"),
        ("[]", "the list holds no messages"),
        (f"{GOOD_LINE}\n[1]", "JSON value 2, item 1: this is a bare value"),
        (f"{GOOD_LINE[9:]}\n{GOOD_LINE}", "Line 1, column 1: the start of the JSON is missing"),
        (f"{GOOD_LINE}\n{{oops}}\n{GOOD_LINE}", "Line 2, column 2: this is not valid JSON"),
        (f"{GOOD_LINE}\nDone", "Line 2, column 1: there is text after the JSON"),
        ('[{"cost": NaN}]', "column 11: this is a number that JSON cannot hold"),
        ('{"text": "caf\xe9 au lait"}'.encode("cp1252"), "column 14: this is not UTF-8 text"),
        (
            dump(export(V2.user(), V2.reply({"type": "text", "text": 5}))),
            "In message 2: part 1: Expected `str`, got `int` - at `text`",
        ),
        (dump([{**V2.user(), "time": {"created": 10**20}}]), "at `time.created`"),
        ("[" * 100_000, "Line 1, column 201: it nests deeper than the limit of 200 levels"),
        ("[" * 201 + "]" * 201, "Line 1, column 201: it nests deeper"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_anything_else_is_refused_with_the_file_the_place_and_the_cause(content, message):
    with pytest.raises(Invalid, match=r"^odd\.json: ") as refusal:
        import_bytes(content if isinstance(content, bytes) else content.encode(), "odd.json")
    assert message in str(refusal.value)
    assert not Session.objects.exists()


def test_two_hundred_levels_are_taken_and_brackets_in_text_do_not_count():
    deep = json.loads("[" * 195 + "]" * 195)
    session = load(export(V2.user(), V2.reply({"type": "odd", "deep": deep}, V2.text("[" * 500))))
    assert outline(session) == "completed: completed"


def test_an_oversized_file_is_refused_unread():
    stream = io.BytesIO(b"{}")
    with pytest.raises(TooLarge, match=r"big\.json: It is over the limit of 200 MB"):
        importing.import_stream(stream, "big.json", "tester", importing.MAX_BYTES + 1)
    assert stream.tell() == 0


def places_in(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places_in(value[key])


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(
    st.sampled_from([V1, V2]),
    st.integers(0, 10**4),
    st.sampled_from([None, True, -1, 1.5, "", "x", [], [1], {}]),
)
def test_a_wrong_value_anywhere_is_read_or_refused_but_never_crashes(v, place, wrong):
    damaged = json.loads(dump(document(v)))
    places = list(places_in(damaged))
    holder, key = places[place % len(places)]
    holder[key] = wrong
    try:
        [(transcript, _)] = formats.sessions_in([damaged])
    except Invalid:
        return
    assert all(turn.ended_at is not None for turn in judge(transcript))


def test_the_command_takes_folders_and_goes_on_past_a_bad_file(tmp_path):
    (tmp_path / "deeper").mkdir()
    (tmp_path / "a-bad.json").write_text("{")
    (tmp_path / "notes.md").write_text("Not JSON.")
    (tmp_path / "deeper/good.JSON").write_text(json.dumps(document(V2)))
    printed = io.StringIO()
    with pytest.raises(CommandError) as refusal:
        call_command("import", tmp_path, tmp_path / "deeper", tmp_path / "absent", stdout=printed)
    assert printed.getvalue() == f"{Session.objects.get().pk}\n"
    assert str(refusal.value).splitlines() == [
        f"{tmp_path}/a-bad.json: Line 1, column 2: the file is cut short.",
        f"{tmp_path}/absent: It cannot be read: No such file or directory.",
    ]


def test_our_own_export_is_recognized_and_restored():
    session = load(document(V1))
    before, exported = outline(session), archive.export(session.pk)
    Session.objects.all().delete()
    restored = load(exported.decode().encode("utf-16"))
    assert (restored.pk, outline(restored)) == (session.pk, before)


def zipped(**files):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as members:
        for name, content in files.items():
            members.writestr(name.replace("_json", ".json"), content)
    return packed.getvalue()


def test_a_zip_is_read_like_a_folder_and_goes_on_past_a_bad_file():
    files = {"a_json": "{", "deeper/b_json": dump(document(V1)), "__MACOSX/._b_json": "\0", "c": ""}
    with pytest.raises(Invalid) as refusal:
        import_bytes(zipped(**files), "all.zip")
    assert str(refusal.value) == "all.zip/a.json: Line 1, column 2: the file is cut short."
    assert Session.objects.get().original.file_name == "b.json"


def with_flipped_byte(content, index):
    return content[:index] + bytes([content[index] ^ 0xFF]) + content[index + 1 :]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda content: content[:-30], "all.zip: The zip is damaged or cut short"),
        (lambda content: with_flipped_byte(content, 60), "a.json: The zip is damaged"),
        (lambda content: zipped(notes=""), "all.zip: This zip holds no .json"),
    ],
    ids=["cut", "flipped", "no session"],
)
def test_a_bad_zip_is_refused_with_its_cause(spoil, message):
    with pytest.raises(Invalid, match=message):
        import_bytes(spoil(zipped(a_json=dump(document(V1)))), "all.zip")
    assert not Session.objects.exists()


@pytest.mark.parametrize(
    ("limit", "message"), [("MAX_FILES", "2 files, and"), ("MAX_UNPACKED_BYTES", "unpacks to")]
)
def test_a_zip_past_a_limit_is_refused_before_any_of_it_is_stored(monkeypatch, limit, message):
    monkeypatch.setattr(f"sessions_app.importing.zips.{limit}", 1)
    with pytest.raises(TooLarge, match=message):
        import_bytes(zipped(a_json=dump(document(V1)), b_json=dump(document(V2))))
    assert not Session.objects.exists()
