import re
import subprocess
import sys
import sysconfig
import zipfile

import pytest
import requests

from tests.support.stack import REPOSITORY


@pytest.mark.slow
def test_the_wheel_serves_pages_and_static_files_outside_the_checkout(new_stack, tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=REPOSITORY, check=True, capture_output=True)
    [wheel] = tmp_path.glob("*.whl")
    site = tmp_path / "site"
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site)
    packages = {path.name for path in site.iterdir() if path.suffix != ".dist-info"}
    assert packages == {"dashboard", "sessions_app", "workers"}

    # With -S the checkout's .pth file is not read, so only the wheel can supply the code.
    stack = new_stack()
    env = {"PYTHONPATH": f"{site}:{sysconfig.get_path('purelib')}"}
    port = stack.url.rpartition(":")[2]
    command = [sys.executable, "-S", "-P", "-m", "dashboard", "web", "--port", port]
    stack.spawn("web", command, lambda web: "Listening" in web.log, env).wait_until_ready()

    cookie = stack.people["admin"]["cookie"]
    page = requests.get(stack.url, cookies={cookie["name"]: cookie["value"]})
    assets = re.findall(r'"(/static/[^"]+)"', page.text)
    assert (page.status_code, page.history) == (200, [])
    assert assets
    assert {requests.get(stack.url + asset).status_code for asset in assets} == {200}
