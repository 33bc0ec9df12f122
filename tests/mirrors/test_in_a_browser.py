import json
from uuid import uuid4

import pytest
from playwright.sync_api import expect

from tests.bench.history import write_history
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


@pytest.mark.slow
def test_of_a_home_only_transcripts_are_sent_and_progress_is_shown(stack, tabs, tmp_path):
    home = write_history(tmp_path / ".claude", 3)
    (home / ".credentials.json").write_text('"a secret"')
    (home / "settings.json").write_text('"a secret"')
    (home / "projects/-srv-project0/bad.jsonl").write_text("<html>")
    page = tabs.open(stack, "/import/")
    page.evaluate(
        """() => {
          const [send, bar] = [fetch, document.getElementById("import-progress")];
          [window.sent, window.shown] = [[], []];
          window.fetch = (url, options) => {
            sent.push(...(options.body.getAll?.("folder") ?? []).map((file) => file.name));
            return send(url, options);
          };
          const watcher = new MutationObserver(() => shown.push(bar.textContent));
          watcher.observe(bar.lastChild, { childList: true });
        }"""
    )
    page.get_by_label("Or a folder").set_input_files(home)
    page.get_by_role("button", name="Import").click()
    expect(page.get_by_role("main")).to_contain_text("Read 3 sessions.")
    expect(page.get_by_role("alert")).to_contain_text("bad.jsonl: Line 1, column 1")
    assert sorted(page.evaluate("sent")) == sorted(path.name for path in home.rglob("*.jsonl"))
    assert "Read 4 of 4 files." in page.evaluate("shown")
