from django.urls import path

from dashboard.live import consumers
from dashboard.setup.live import SettingsConsumer

websocket_urlpatterns = [
    path("ws/", consumers.PageConsumer.as_asgi()),
    path("ws/overview/", consumers.OverviewConsumer.as_asgi()),
    path("ws/sessions/", consumers.SessionsConsumer.as_asgi()),
    path("ws/sessions/<uuid:pk>/", consumers.SessionConsumer.as_asgi()),
    path("ws/sessions/<uuid:pk>/changes/", consumers.ChangesConsumer.as_asgi()),
    path("ws/settings/", SettingsConsumer.as_asgi()),
    path("ws/workers/", consumers.WorkersConsumer.as_asgi()),
]
