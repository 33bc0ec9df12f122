from django.contrib import admin
from django.urls import include, path

from dashboard.hooks import views as hooks
from sessions_app.mirrors.claude_code.hook_settings import ROUTE

urlpatterns = [
    path("", include("dashboard.access.urls")),
    path("", include("dashboard.api.urls")),
    path("", include("dashboard.imports.urls")),
    path("", include("dashboard.setup.urls")),
    path(ROUTE, hooks.claude_code),
    path("admin/", admin.site.urls),
    path("", include("dashboard.pages.urls")),
]

handler400 = "dashboard.pages.views.errors.bad_request"
handler403 = "dashboard.pages.views.errors.forbidden"
handler404 = "dashboard.pages.views.errors.not_found"
handler500 = "dashboard.pages.views.errors.server_error"
