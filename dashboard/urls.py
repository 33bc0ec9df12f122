from django.contrib import admin
from django.urls import include, path

urlpatterns = [
    path("", include("dashboard.access.urls")),
    path("", include("dashboard.api.urls")),
    path("admin/", admin.site.urls),
    path("", include("dashboard.pages.urls")),
]
