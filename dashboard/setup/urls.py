from django.urls import path

from dashboard.setup import views

urlpatterns = [
    path("settings/", views.page, name="settings"),
    path("settings/doctor/", views.doctor, name="doctor"),
    path("settings/new-provider/", views.new_provider, name="new-provider"),
    path("settings/providers/<name>/", views.provider, name="provider"),
    path("settings/providers/<name>/models/", views.listed_models, name="listed-models"),
    path("settings/providers/<name>/test/", views.test_provider, name="test-provider"),
    path("settings/providers/<name>/remove/", views.remove_provider, name="remove-provider"),
    path("settings/watch/", views.watch, name="watch"),
    path("settings/new-watch/", views.new_watch, name="new-watch"),
    path("settings/unwatch/", views.unwatch, name="unwatch"),
]
