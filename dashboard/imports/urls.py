from django.urls import path

from dashboard.imports import views

urlpatterns = [
    path("import/", views.upload, name="import"),
    path("import/choose/", views.choose, name="import-choose"),
]
