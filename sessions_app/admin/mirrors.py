import zlib
from typing import Any
from uuid import UUID

from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import URLPattern, path, reverse
from django.utils.html import format_html
from django.utils.http import content_disposition_header

from sessions_app import decoding
from sessions_app.admin.base import RecordAdmin
from sessions_app.admin.display import block, block_of, column, link_to, time_of
from sessions_app.models import Original, WatchedServer

PREVIEW_BYTES = 20_000


def _download_link(row: Original) -> str:
    url = reverse("admin:sessions_app_original_download", args=[row.pk])
    return format_html('<a href="{}">Download all {} bytes</a>', url, f"{row.size:,}")


def _preview(row: Original) -> str:
    start = zlib.decompressobj().decompress(row.compressed, PREVIEW_BYTES)
    try:
        text = decoding.decode(start, decoding.UNICODE, errors="replace")
    except decoding.NotText:
        return "It cannot be shown here. Download it."
    return block(text + ("…" if row.size > PREVIEW_BYTES else "")) or "-"


@admin.register(Original)
class OriginalAdmin(RecordAdmin):
    list_display: Any = [
        "__str__",
        link_to("session"),
        "generation",
        "size",
        time_of("stored_at"),
    ]
    list_select_related = ["session"]
    list_defer = ["compressed", "session__system_prompt"]
    ordering = ["-pk"]
    search_fields = ["title"]
    search_help_text = "A session's id, or words from it."
    fields = [
        link_to("session"),
        ("file_name", "generation"),
        (time_of("as_of"), time_of("stored_at")),
        block_of("witnessed"),
        column("file", _download_link),
        column("content", _preview),
    ]

    def get_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view(self.download)
        download = path("<uuid:pk>/download/", view, name="sessions_app_original_download")
        return [download, *super().get_urls()]

    def download(self, request: HttpRequest, pk: UUID) -> HttpResponse:
        if not self.has_view_permission(request):
            raise PermissionDenied
        original = get_object_or_404(Original, pk=pk)
        name = "".join(filter(str.isprintable, original.file_name)) or f"{pk}.json"
        headers = {"Content-Disposition": content_disposition_header(True, name) or "attachment"}
        return HttpResponse(
            original.content, content_type="application/octet-stream", headers=headers
        )


@admin.register(WatchedServer)
class WatchedServerAdmin(RecordAdmin):
    list_display: Any = ["name", "state", "version", time_of("contact_at"), "holder", "cause"]
    ordering = ["name"]
    search_fields = ["name"]
    id_fields = ["name"]

    def search_words(self, rows: QuerySet[Any], words: str) -> QuerySet[Any]:
        return rows.filter(name__icontains=words)
