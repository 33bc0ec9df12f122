"""What the browser tests share."""

from playwright.sync_api import expect

# The page as a reader has it, less what only the reader or the clock changes.
_SHAPE = """() => {
  const main = document.querySelector("main").cloneNode(true);
  for (const e of main.querySelectorAll("time, #to-latest")) e.remove();
  const describe = (node) => {
    if (node.nodeType === Node.TEXT_NODE) return node.data.split(/\\s+/).filter(Boolean);
    if (node.nodeType !== Node.ELEMENT_NODE) return [];
    const passing = ["data-htmx-powered", "aria-disabled"];
    const kept = [...node.attributes].filter((a) => !passing.includes(a.name) && a.value);
    const attributes = kept.map((a) => `${a.name}=${a.value}`).sort();
    return [`<${node.tagName} ${attributes}>`, ...[...node.childNodes].flatMap(describe), "</>"];
  };
  return describe(main);
}"""


def watch(tabs, stack, place="/", **options):
    """A page whose socket is up. `place` is a path or a session."""
    path = place if isinstance(place, str) else f"/sessions/{place['id']}/"
    page = tabs.open(stack, path, **options)
    expect(page.locator("#connection")).to_have_text("live")
    return page


def shape(page):
    return page.evaluate(_SHAPE)


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)
