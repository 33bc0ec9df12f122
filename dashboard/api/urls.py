import json
from contextlib import nullcontext
from functools import wraps
from typing import Any, NoReturn

from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.urls import URLPattern, include, path, re_path
from django.utils.datastructures import MultiValueDict
from ninja.errors import HttpError, ValidationError
from ninja.parser import Parser

from dashboard.api import reference, review
from dashboard.api.auth import View, guarded
from dashboard.api.metrics import metrics
from dashboard.api.responses import explain
from dashboard.api.routes import router
from sessions_app.refusals import NotFound
from sessions_app.snapshot import one_moment


class StrictParser(Parser):
    def parse_body(self, request: HttpRequest) -> Any:
        return json.loads(request.body, parse_constant=_refuse_constant)

    def parse_querydict(
        self, data: "MultiValueDict[str, str]", list_fields: list[str], request: HttpRequest
    ) -> dict[str, Any]:
        """A parameter that is left empty is as good as left out."""
        return {name: value for name, value in data.items() if value}


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"JSON has no {name}")


def _reading_one_moment(view: View, name: str | None = None) -> View:
    """Every route gets this, so that no answer to a GET can contradict itself."""
    if name in review.LOOK_BEFORE_READING:
        return view

    @wraps(view)
    def answer(request: HttpRequest, **arguments: Any) -> HttpResponseBase:
        with one_moment() if request.method in ("GET", "HEAD") else nullcontext():
            return view(request, **arguments)

    return answer


def no_such_route(request: HttpRequest) -> HttpResponse:
    raise NotFound("There is no such route or id. /api/v1/docs lists the routes.")


api = reference.DocumentedAPI(
    title="Turnwatch API",
    version="1",
    urls_namespace="api",
    docs_url=None,
    parser=StrictParser(),
    default_router=router,
)
for kind in (Exception, HttpError, ValidationError):
    api.add_exception_handler(kind, explain)  # type: ignore[arg-type]

_routes = [
    path(
        str(route.pattern),
        guarded(_reading_one_moment(route.callback, route.name)),
        name=route.name,
    )
    for route in api.urls[0]
    if isinstance(route, URLPattern) and route.name != "api-root"
]

urlpatterns = [
    path("api/v1/docs", guarded(reference.page, for_people=True), {"api": api}, name="api_docs"),
    path(reference.PREFIX, include((_routes, "api"))),
    re_path(r"^api/", guarded(no_such_route)),
    path("metrics", guarded(_reading_one_moment(metrics)), name="metrics"),
]
