import os
from typing import Any

from channels.routing import ProtocolTypeRouter, URLRouter
from django.core.asgi import get_asgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "dashboard.settings")
django_application: Any = get_asgi_application()

# These load models, which needs Django set up first.
from dashboard.api.stream import with_event_streams  # noqa: E402
from dashboard.imports.pacing import with_paced_downloads  # noqa: E402
from dashboard.live.routing import websocket_urlpatterns  # noqa: E402
from dashboard.serving.threads import with_kept_threads  # noqa: E402
from sessions_app import background  # noqa: E402

application = ProtocolTypeRouter(
    {
        "http": with_event_streams(with_paced_downloads(with_kept_threads(django_application))),
        "websocket": URLRouter(websocket_urlpatterns),
    }
)
background.start()
