"""Django's admin, behind Turnwatch's own login and roles."""

from typing import Any

from django.contrib import admin
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.utils.decorators import method_decorator

from dashboard.access import roles

_NAMES = {"sessions_app": "Record", "auth": "People", "dashboard": "Access", "axes": "Sign-ins"}
_MODELS = ["Session", "Turn", "Attempt", "Part", "Event"]


class RoleAdminSite(admin.AdminSite):
    site_header = site_title = "Turnwatch admin"
    index_title = "Admin"
    enable_nav_sidebar = False  # The record's tables need the width; its links are in the header.

    def has_permission(self, request: HttpRequest) -> bool:
        if request.user.is_authenticated:
            roles.require(request.user, roles.Role.ADMIN)
        return request.user.is_authenticated

    @method_decorator(login_not_required)
    def login(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        return redirect_to_login(request.GET.get("next") or reverse("admin:index"))

    def get_app_list(self, request: HttpRequest, app_label: str | None = None) -> list[Any]:
        """The record first, from the whole to its parts."""
        apps = super().get_app_list(request, app_label)
        for app in apps:
            app["name"] = _NAMES.get(app["app_label"], app["name"])
            app["models"].sort(key=lambda model: _rank(_MODELS, model["object_name"]))
        return sorted(apps, key=lambda app: _rank(list(_NAMES), app["app_label"]))


def _rank(order: list[str], name: str) -> int:
    return order.index(name) if name in order else len(order)
