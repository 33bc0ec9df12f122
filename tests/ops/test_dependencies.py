"""What we ask of other packages: that they are declared, and that their internals stay put."""

import ast
import asyncio
import sys
import tomllib
from importlib.metadata import packages_distributions
from uuid import uuid4

import pytest
from channels.layers import channel_layers
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from sessions_app import doorbell
from tests.promises.names import PACKAGES, source_files
from tests.support.stack import REPOSITORY
from tests.support.waiting import PATIENCE_SECONDS

DECLARED = {
    canonicalize_name(requirement.name): requirement
    for line in tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"][
        "dependencies"
    ]
    for requirement in [Requirement(line)]
}


def imported_packages():
    for path in source_files(REPOSITORY):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0]


def test_every_package_that_we_import_is_declared():
    providers = packages_distributions()
    foreign = set(imported_packages()) - {*sys.stdlib_module_names, *PACKAGES}

    undeclared = [
        name
        for name in sorted(foreign)
        if not DECLARED.keys() & set(map(canonicalize_name, providers.get(name, [])))
    ]

    assert "django" in foreign
    assert undeclared == []


@pytest.mark.parametrize(
    "name", ["celery", "channels-redis", "daphne", "django", "django-ninja", "twisted"]
)
def test_a_package_whose_internals_we_use_has_an_upper_bound(name):
    assert "<" in {clause.operator for clause in DECLARED[name].specifier}


def test_the_channel_layer_understands_what_the_doorbell_publishes():
    session = uuid4()

    async def listen():
        layer = channel_layers.make_backend("default")
        channel = await layer.new_channel()
        await layer.group_add(doorbell.session_group(session), channel)
        heard = asyncio.ensure_future(layer.receive(channel))
        # Redis may take the subscription after the first ring.
        for _ in range(PATIENCE_SECONDS * 2):
            doorbell.doorbell().ring({session: 7}, [])
            if (await asyncio.wait([heard], timeout=0.1))[0]:
                break
        assert heard.done(), "channels-redis names or encodes a group's messages differently now"
        await layer.flush()
        return heard.result()

    assert asyncio.run(listen()) == {"type": "session.news", "seq": 7, "deltas": []}
