"""What a program reaches from outside: routes, flags, settings, variables and metrics."""

import argparse
import re
import runpy
from importlib import import_module
from unittest import mock

import msgspec.inspect
from django.core.management import load_command_class
from django.urls import get_resolver
from django.utils import timezone

VARIABLE = re.compile(
    r'"((?:TURNWATCH|DATABASE|REDIS|ANTHROPIC|OPENAI|GEMINI|GOOGLE|AWS|OPENCODE)_[A-Z_]*[A-Z])"'
)


def describe(source_files):
    """Needs a migrated database, for the metrics."""
    sources = "".join(path.read_text() for path in source_files)
    found = {
        "routes": _routes(),
        "api": _api(),
        "flags": _flags(),
        "settings": _settings(),
        "environment": VARIABLE.findall(sources),
        "metrics": _metrics(),
    }
    return {section: sorted(set(entries)) for section, entries in found.items()}


def _routes():
    from dashboard.live.routing import websocket_urlpatterns

    def walk(patterns, prefix):
        for route in patterns:
            path = prefix + re.sub(r":\w+>", ">", str(route.pattern))
            yield from walk(route.url_patterns, path) if hasattr(route, "url_patterns") else [path]

    routes = walk([*get_resolver().url_patterns, *websocket_urlpatterns], "/")
    # Below each model's list, the admin's routes are Django's.
    return [route for route in routes if not re.match(r"/admin/.*(<path>|/add/|\(\?P)", route)]


def _api():
    from dashboard.api.urls import api

    for path, operations in api.get_openapi_schema()["paths"].items():
        for method, operation in operations.items():
            route = f"{method.upper()} {re.sub(r'{.*?}', '{}', path)}"
            yield route
            parameters = operation.get("parameters", [])
            yield from (f"{route} {p['name']}" for p in parameters if p["in"] != "path")


def _flags():
    from django.core.management import get_commands

    from dashboard import cli
    from dashboard.cli.management import DJANGO_OPTIONS

    parsers = {"lab": _parser_of(lambda: runpy.run_module("workers.lab", run_name="__main__"))}
    for command in cli.COMMANDS:
        module = command.replace("-", "_")
        if command in cli.STARTERS:
            parsers[command] = _parser_of(import_module(f"dashboard.cli.{module}").main, [])
        else:
            loaded = load_command_class(get_commands()[module], module)
            parsers[command] = loaded.create_parser("turnwatch", command)
    for command, parser in parsers.items():
        yield from _options(command, parser, {*DJANGO_OPTIONS, "--help"})


def _parser_of(main, *arguments):
    with mock.patch.object(argparse.ArgumentParser, "parse_args", autospec=True) as parse:
        parse.side_effect = SystemExit
        try:
            main(*arguments)
        except SystemExit:
            return parse.call_args.args[0]


def _options(command, parser, ignored):
    yield command
    for action in parser._actions:
        if isinstance(action.choices, dict) and not action.option_strings:
            for verb, inner in action.choices.items():
                yield from _options(f"{command} {verb}", inner, ignored)
        elif not ignored & set(action.option_strings):
            for name in action.option_strings or [action.dest.upper()]:
                yield f"{command} {name}"
                yield from (f"{command} {name} {choice}" for choice in action.choices or ())


def _settings():
    from sessions_app.config.schema import Config

    def walk(kind, key):
        for field in getattr(kind, "fields", ()):
            yield f"{key}{field.encode_name}"
            yield from walk(field.type, f"{key}{field.encode_name}.")
        inner = [getattr(kind, name, None) for name in ("item_type", "value_type")]
        for each in filter(None, [*inner, *getattr(kind, "types", ())]):
            yield from walk(each, key)
        yield from (f"{key[:-1]} = {value}" for value in getattr(kind, "values", ()))

    return walk(msgspec.inspect.type_info(Config), "")


def _metrics():
    from dashboard.api.metrics import RecordCollector
    from sessions_app.models import Sweeper

    Sweeper.objects.create(name="promises", ran_at=timezone.now())
    for family in RecordCollector().collect():
        yield family.name
        yield from (f"{family.name} {label}" for label in family._labelnames)
        for sample in family.samples:
            yield from (f"{family.name} {key}={value}" for key, value in sample.labels.items())
