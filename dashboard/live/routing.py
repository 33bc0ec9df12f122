from typing import Any

websocket_urlpatterns: list[Any] = []


def wrap_http(app: Any) -> Any:
    return app
