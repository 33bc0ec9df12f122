import zlib

from sessions_app.admin import frames
from sessions_app.values import Exchange
from tests.support.record import DROPPED, cut_call, text

SSE = {"Content-Type": "text/event-stream"}
AWS = {"content-type": "application/vnd.amazon.eventstream"}


def exchange(head, headers=SSE, tail=b"", omitted=0, **more):
    size = len(head) + omitted + len(tail)
    return Exchange(
        status=200,
        response_headers=headers,
        response_head=head,
        response_tail=tail,
        response_bytes=size,
        **more,
    )


def split(*arguments, **more):
    return [(f.offset, f.text, f.is_whole) for f in frames.frames_of(exchange(*arguments, **more))]


def aws_frame(payload):
    headers = b"\x0b:event-type\x07\x00\x05chunk"
    prelude = (16 + len(headers) + len(payload)).to_bytes(4) + len(headers).to_bytes(4)
    message = prelude + zlib.crc32(prelude).to_bytes(4) + headers + payload
    return message + zlib.crc32(message).to_bytes(4)


def test_the_capture_page_sets_the_stored_form_beside_the_wire(admin_client, record):
    body = b'{"messages":[{"role":"user","content":"Go."}]}'
    wire = exchange(
        b'data: {"text":"Building."}\n\ndata: {"argu',
        request_body=body,
        request_id="req_77",
        first_byte_seconds=0.25,
    )
    parts = text("Building."), cut_call("shell")
    attempt = record.reply(record.start(), *parts, failure=DROPPED, exchange=wire)
    base = f"/admin/sessions_app/attempt/{attempt.pk}"

    summary = admin_client.get(f"{base}/change/").text
    assert ("req_77" in summary, f"{base}/capture/" in summary, "argu" in summary) == (
        True,
        True,
        False,
    )
    page = " ".join(admin_client.get(f"{base}/capture/").text.split())
    for shown in (
        *("req_77", "0.250 s", "ConnectionResetError(104)", "not_run"),
        "keys and other secrets are masked",
        "&quot;content&quot;: &quot;Go.&quot;",
        "The stream broke here, after 40 bytes, in the middle of a frame.",
    ):
        assert shown in page
    assert admin_client.get(f"{base}/capture/request").content == body
    by_id = admin_client.get("/admin/sessions_app/attempt/", {"q": "request:req_77"})
    assert list(by_id.context["cl"].result_list) == [attempt]


def test_a_whole_stream_is_not_said_to_have_broken(admin_client, record):
    whole = record.reply(record.start(), text("Done."), exchange=exchange(b"data: [DONE]\n\n"))
    none = record.reply(record.start(), text("Done."))
    pages = [
        admin_client.get(f"/admin/sessions_app/attempt/{a.pk}/capture/") for a in (whole, none)
    ]
    assert ("broke" in pages[0].text, "The response ended here." in pages[0].text) == (False, True)
    assert pages[1].status_code == 404


def test_sse_is_split_at_blank_lines_and_odd_bytes_are_shown():
    assert split(b"event: a\r\ndata: 1\r\n\r\ndata: \x00\xff") == [
        (0, "event: a\ndata: 1", True),
        (21, "data: \\x00\\xff", False),
    ]


def test_websocket_messages_are_a_line_each():
    assert split(b"{}\n[]\n", {}, transport="websocket") == [(0, "{}", True), (3, "[]", True)]


def test_aws_frames_are_found_again_after_the_part_that_was_not_kept():
    one, two = aws_frame(b'{"n":1}'), aws_frame(b'{"n":2}')
    first, rest, second, cut = split(one, AWS, tail=one[-9:] + two + two[:20], omitted=100)
    assert first == (0, ':event-type: chunk\n{"n":1}', True)
    assert second == (len(one) + 109, ':event-type: chunk\n{"n":2}', True)
    assert (rest[2], cut[2]) == (False, False)


def test_a_page_shows_a_bounded_number_of_frames():
    shown = frames.frames_of(exchange(b"data: 1\n\n" * (frames.MAX_FRAMES + 10)))
    assert (len(shown), sum(frame.omitted for frame in shown)) == (frames.MAX_FRAMES, 90)
