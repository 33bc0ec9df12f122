import json
from uuid import uuid4

import pytest
from playwright.sync_api import expect

from tests.mirrors.made import V1, export
from tests.mirrors.test_files import zipped


@pytest.mark.slow
def test_a_zip_and_more_than_a_hundred_files_are_imported_at_once(stack, tabs):
    def session():
        return json.dumps(export(V1.user(), V1.reply(V1.text("Hi.")), id=f"ses_{uuid4().hex}"))

    # One session a hundred times over, so that the shared stack's lists stay short.
    again = session().encode()
    contents = {f"{n}.json": again for n in range(101)} | {"more.zip": zipped(a_json=session())}
    page = tabs.open(stack, "/import/")
    page.get_by_label("Files", exact=True).set_input_files(
        [{"name": name, "mimeType": "", "buffer": content} for name, content in contents.items()]
    )
    page.get_by_role("button", name="Import").click()
    expect(page.get_by_role("main")).to_contain_text("Read 2 sessions.")
