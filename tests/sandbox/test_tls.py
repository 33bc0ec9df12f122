"""Real clients speak TLS through the proxy, to a server of the test's own on loopback."""

import ensurepip
import json
import ssl
import sys
import sysconfig
import tarfile
from pathlib import Path

import pytest

from tests.providers.proxy import HOST, write_certificate
from tests.sandbox.conftest import SECRET, git, put, repository
from tests.sandbox.test_network import names
from tests.sandbox.test_work import wheel
from tests.support.shared import program

__all__ = ["names"]

AUTHORITIES = ("CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE")


@pytest.fixture
def site(machine, serve, names, monkeypatch):
    """Its authority is a file in the home folder, as a company's often is."""
    certificate = write_certificate(machine.home / "company.pem")
    for name in AUTHORITIES:
        monkeypatch.setenv(name, str(certificate))
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(certificate)
    server = serve(tls)
    server.url = f"https://{HOST}:{server.server_port}"
    machine.configure(hosts=[HOST])
    return server


def test_curl_and_git(machine, site):
    source = repository(machine.home / "source")
    git(source, "clone", "-q", "--bare", ".", site.folder / "app.git")
    git(site.folder / "app.git", "update-server-info")
    assert machine.succeeds(f"curl -sS {site.url}/page {site.url}/page") == SECRET * 2
    assert "hello" in machine.succeeds(f"git clone -q {site.url}/app.git && cat app/src/app.py")
    refused = machine.sh("git clone https://other.test/app.git elsewhere")
    assert (refused.ok, refused.blocked_hosts) == (False, ["other.test"])


@pytest.mark.slow
def test_pip(machine, site):
    wheel(site.folder / "simple/greeting")
    wheels = sysconfig.get_config_var("WHEEL_PKG_DIR") or Path(*ensurepip.__path__, "_bundled")
    pip = f"{Path(sys.executable).resolve()} {next(Path(wheels).glob('pip-*.whl'))}/pip"
    install = f"{pip} --disable-pip-version-check install --retries 0 --target got greeting"
    refused = machine.sh(f"{install} --index-url https://other.test/simple")
    assert (refused.ok, refused.blocked_hosts) == (False, ["other.test"])
    machine.succeeds(f"{install} --index-url {site.url}/simple && test -f got/greeting.py")


@pytest.mark.slow
def test_npm(machine, site, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(program("npm")).parent), prepend=":")
    about = {"name": "greeting", "version": "1.0.0"}
    package = put(machine.home / "package/package.json", json.dumps(about)).parent
    put(package / "index.js", "module.exports = 'hello'")
    with tarfile.open(site.folder / "greeting.tgz", "w:gz") as archive:
        archive.add(package, "package")
    versions = {"1.0.0": about | {"dist": {"tarball": f"{site.url}/greeting.tgz"}}}
    put(site.folder / "greeting", json.dumps({"name": "greeting", "versions": versions}))
    put(machine.workspace / "package.json", "{}")
    options = "--no-audit --no-update-notifier --fetch-retries 0 --globalconfig none"
    machine.succeeds(f"npm install {options} --registry {site.url} greeting@1")
    assert machine.succeeds("""node -p 'require("greeting")'""") == "hello"


@pytest.mark.slow
def test_npm_causes_no_block_that_the_command_did_not_ask_for(machine, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(program("npm")).parent), prepend=":")
    monkeypatch.delenv("CI", raising=False)
    put(machine.workspace / "package.json", json.dumps({"scripts": {"test": "sleep 1"}}))
    result = machine.sh("npm test --globalconfig none --registry https://other.test")
    assert (result.ok, result.blocked_hosts) == (True, [])
