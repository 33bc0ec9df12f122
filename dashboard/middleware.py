from collections.abc import Callable

from django.conf import settings
from django.http import HttpRequest, HttpResponseBase, JsonResponse
from django.utils.decorators import sync_only_middleware
from django.utils.deprecation import MiddlewareMixin

from sessions_app import health

Handler = Callable[[HttpRequest], HttpResponseBase]


@sync_only_middleware
def in_one_thread(get_response: Handler) -> Handler:
    """Goes last. Django then runs the middleware above it in one visit to the request's thread.

    Otherwise each would go there and back twice, which costs more than most views do.
    """
    return lambda request: get_response(request)


class ContentSecurityPolicyMiddleware(MiddlewareMixin):
    def process_response(
        self, request: HttpRequest, response: HttpResponseBase
    ) -> HttpResponseBase:
        response.headers.setdefault("Content-Security-Policy", settings.CONTENT_SECURITY_POLICY)
        return response


class HealthMiddleware(MiddlewareMixin):
    """Answers /healthz ahead of the host check: load balancers ask by address, not by name."""

    def process_request(self, request: HttpRequest) -> HttpResponseBase | None:
        if request.path != "/healthz":
            return None
        found = health.report()
        body = {**found.parts, "cause": found.cause} if found.cause else found.parts
        status = 200 if all(found.parts.values()) else 503
        return JsonResponse(body, status=status, headers={"Cache-Control": "no-store"})
