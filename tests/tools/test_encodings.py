"""No byte is lost that the model did not mean to change, and every tool reads the same text."""

import pytest

from sessions_app import workspaces

JAPANESE = "// 設定ファイルを読む\nold\n"
READABLE = [
    *(("café\n", name) for name in ("utf-8", "utf-8-sig", "utf-16", "utf-32", "latin-1")),
    ("\ufeffcafé\n", "utf-16-be"),
    ("\ufeffcafé\n", "utf-32-be"),
    ("naïve São João\n", "latin-1"),
    ("“quoted” for €5\n", "cp1252"),
    ("設定ファイルを読む\n", "shift_jis"),
    ("你好世界。支付模块\n", "gbk"),
    ("✓\n", "utf-8"),
    ("\x1b[31mFAILED\x1b[0m\n", "ascii"),
    ("\x1b[1mok\x1b[m\x0f\x04\n", "ascii"),
]


@pytest.mark.parametrize(("text", "encoding"), READABLE)
def test_read_grep_and_edit_see_the_same_text(use, workspace, text, encoding):
    (workspace / "a").write_bytes(text.encode(encoding))
    line = text.strip("\ufeff\n")
    assert use("read", path="a").output == f"1\t{line}\n"
    assert use("grep", pattern=line.replace("[", r"\[")).output == f"a:1:{line}\n"
    assert use("edit", path="a", old=line, new=f"{line} x").ok
    assert (workspace / "a").read_bytes() == text.replace("\n", " x\n").encode(encoding)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-be"])
def test_write_keeps_the_mark_and_the_line_endings(use, workspace, encoding):
    (workspace / "a").write_bytes("\ufeffone\r\ntwo\r\n".encode(encoding))
    assert use("write", path="a", content="one\ntwo\ntrès\n").summary == "+1 -0"
    assert (workspace / "a").read_bytes() == "\ufeffone\r\ntwo\r\ntrès\r\n".encode(encoding)


def test_write_keeps_the_ending_of_each_line_that_stays(use, workspace):
    (workspace / "a").write_bytes(b"one\r\ntwo\nthree\r\n")
    assert use("write", path="a", content="one\ntwo\nthree\nfour\n").summary == "+1 -0"
    assert (workspace / "a").read_bytes() == b"one\r\ntwo\nthree\r\nfour\r\n"


def test_write_does_not_double_a_mark(use, workspace):
    (workspace / "a").write_bytes(b"\xef\xbb\xbfold\n")
    assert use("write", path="a", content="\ufeffnew\n").ok
    assert (workspace / "a").read_bytes() == b"\xef\xbb\xbfnew\n"


def test_write_keeps_an_older_encoding(use, workspace):
    (workspace / "a").write_bytes(JAPANESE.encode("shift_jis"))
    assert use("write", path="a", content=JAPANESE + "日本語\n").ok
    assert (workspace / "a").read_bytes() == (JAPANESE + "日本語\n").encode("shift_jis")


def test_edit_adds_japanese_to_shift_jis(use, workspace):
    (workspace / "a").write_bytes(JAPANESE.encode("shift_jis"))
    assert use("edit", path="a", old="old", new="日本語").ok
    assert (workspace / "a").read_bytes() == JAPANESE.replace("old", "日本語").encode("shift_jis")


@pytest.mark.parametrize("first", ["", "# coding: latin-1\n", "~{ a ~}\n"])
def test_text_that_is_added_to_ascii_is_utf_8(use, workspace, first):
    (workspace / "a").write_text(f"{first}old\n")
    assert use("edit", path="a", old="old", new="é 日本").ok
    assert (workspace / "a").read_bytes() == f"{first}é 日本\n".encode()


@pytest.mark.parametrize(
    "content",
    [
        b"x = 1 \xff\nold\n",
        b"it\x92s\nold\n",
        b"a\x81b\nold\n",
        "café\nold\n".encode() + b"\xff",
        "привет мир\nold\n".encode("cp1251"),
        JAPANESE.encode("shift_jis"),
    ],
)
def test_an_accent_is_refused_where_its_bytes_could_be_wrong(use, workspace, content):
    (workspace / "a").write_bytes(content)
    assert use("edit", path="a", old="old", new="ü").summary == "wrong encoding"
    assert (workspace / "a").read_bytes() == content
    assert use("edit", path="a", old="old", new="new").ok
    assert (workspace / "a").read_bytes() == content.replace(b"old", b"new")


def test_a_file_that_would_not_be_saved_byte_for_byte_is_refused(use, workspace):
    # Windows' Shift-JIS has two codes for this character, and Python writes the other one.
    content = JAPANESE.encode("cp932") + b"\xfa\x5c\n"
    (workspace / "a").write_bytes(content)
    assert use("edit", path="a", old="old", new="new").summary == "wrong encoding"
    assert (workspace / "a").read_bytes() == content


def test_a_table_of_small_numbers_is_binary_and_not_utf_16(use, workspace):
    (workspace / "a").write_bytes(b"".join(bytes([number, 0]) for number in range(40, 120)))
    assert use("read", path="a").summary == "binary file"


@pytest.mark.parametrize(("text", "encoding"), READABLE)
def test_agents_md_is_read_as_the_tools_read_it(workspace, text, encoding):
    (workspace / "AGENTS.md").write_bytes(text.encode(encoding))
    assert workspaces.system_prompt(workspace.resolve()).endswith("\n" + text.strip("\ufeff\n"))


@pytest.mark.parametrize(("text", "added"), [("設定ファイルを読む", "café"), ("a — b", "5 €")])
def test_nothing_is_added_in_another_encoding_to_utf_8_with_a_stray_byte(
    use, workspace, text, added
):
    data = f"{text}\nold\n".encode() + b"\xff\n"
    (workspace / "a").write_bytes(data)
    assert use("edit", path="a", old="old", new=added).summary == "wrong encoding"
    assert (workspace / "a").read_bytes() == data
