import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sessions_app.config.errors import SetupError
from sessions_app.config.loading import load_config, read_config, warnings_about
from sessions_app.config.schema import Config, Provider, Runner
from sessions_app.config.vendors import VENDORS
from tests.support.stack import REPOSITORY, to_toml

LOCAL = '[providers.local]\nprotocol = "openai-chat"\n'
SAMPLE = f'{LOCAL}models = ["café"]\n\n[runner]\nlease_seconds = 7\n'


@pytest.fixture
def load(tmp_path):
    def load(content=None, **environ):
        if content is not None:
            data = content.encode() if isinstance(content, str) else content
            (tmp_path / "turnwatch.toml").write_bytes(data)
        return load_config(tmp_path, environ)

    return load


def test_no_file_is_needed(load):
    assert load() == Config()


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
)
def test_a_file_reads_the_same_however_it_was_saved(load, encoding, newline):
    assert load(SAMPLE.replace("\n", newline).encode(encoding)) == Config(
        providers={"local": Provider(protocol="openai-chat", models=["café"])},
        runner=Runner(lease_seconds=7),
    )


WRONG = [
    ("[runer]", 'runer: there is no such setting. Did you mean "runner"?'),
    (
        "[runner]\nmax_step = 3",
        'runner.max_step: there is no such setting. Did you mean "max_steps"',
    ),
    ("lease_seconds = 3", "lease_seconds: there is no such setting. It belongs under [runner]."),
    ('[runner]\nmax_steps = "3"', "runner.max_steps: must be a whole number, not text in quotes."),
    ("[runner]\nmax_steps = true", "runner.max_steps: must be a whole number, not true or false."),
    ("[runner]\nlease_seconds = 0", "runner.lease_seconds: must be more than 0, not 0."),
    ("[runner]\nlease_seconds = nan", "runner.lease_seconds: must be more than 0, not nan."),
    ("[runner]\nlease_seconds = inf", "runner.lease_seconds: must be at most"),
    ("[providers.local]", "providers.local.protocol: this setting is required."),
    ('[providers.x]\nprotocol = "antropic"', 'Did you mean "anthropic"?'),
    ('[providers.x]\nprotocol = "openai"', 'Did you mean "openai-chat"'),
    ('[providers."a/b"]\nprotocol = "gemini"', 'providers."a/b": a name is'),
    ('[providers.demo]\nprotocol = "gemini"', "providers.demo: this name is taken"),
    (f'{LOCAL}url = "x"', 'providers.local.url: there is no such setting. Did you mean "base_url"'),
    (f'{LOCAL}api_key = "x"', 'Did you mean "api_key_env"?'),
    (f'{LOCAL}models = "a"', "providers.local.models: must be a list, not text in quotes."),
    (f'{LOCAL}base_url = "localhost:8080"', "providers.local.base_url: must be an address"),
    (f'{LOCAL}base_url = "http://a:port"', "providers.local.base_url: must be an address"),
    (f'{LOCAL}base_url = "http://a/v1/chat/completions"', 'leave off "/chat/completions"'),
    (f'{LOCAL}transport = "websocket"', 'transport: "websocket" needs protocol = "openai-resp'),
    (f'{LOCAL}region = "us-east-1"', 'providers.local.region: this setting needs protocol = "bed'),
    ('[providers.x]\nprotocol = "anthropic"\nregion = "us"', "x.region: this setting needs a proj"),
    ('[[watch]]\nname = "a"\nurl = "http://a"\nkind = "native"', "The choices are opencode"),
    ('[prices]\nurl = "here"', "prices.url: must be an address"),
    (f'{LOCAL}headers = {{ A = "b\\nc" }}', "providers.local.headers.A: must be one line"),
    (f"{LOCAL}body = {{ day = 2026-01-01 }}", "providers.local.body: JSON has no dates"),
    (f"{LOCAL}variants.deep.bdy = {{}}", "variants.deep.bdy: there is no such setting. Did you m"),
    ('[tools]\nworkspace_roots = ["code"]', 'tools.workspace_roots[0]: "code" must be an absolute'),
    ('[webhooks]\nurl = "http://a"', "webhooks: there can be several, so write each as [[webh"),
    ('[[watch]]\nname = "a"\nkind = "codex"\nenv = ["A=b"]', "watch[0].env[0]: takes the name"),
    ('[[watch]]\nname = "a"\nurl = "http://a"\n' * 2, 'watch[1].name: "a" is used twice.'),
    ("[runner]\nmax_steps = ", "this is not valid TOML: Invalid value"),
    ("[providers.x]\nprotocol = \u201cgemini\u201d\n", "line 2, column 12). Replace the curly"),
    ("[runner]\nmax_steps\u00a0= 3\n", "the invisible character U+00A0"),
    (SAMPLE.encode("cp1252"), "line 3 is not UTF-8. Save the file as UTF-8."),
]


@pytest.mark.parametrize(("content", "message"), WRONG, ids=[message for _, message in WRONG])
def test_a_wrong_file_is_refused_in_one_line_with_its_key_and_cause(load, content, message):
    with pytest.raises(SetupError, match=rf"\A\S+turnwatch.toml: .*{re.escape(message)}.*\Z"):
        load(content)


def test_a_key_pasted_in_place_of_its_variable_is_not_echoed(load):
    with pytest.raises(SetupError, match="name of an environment variable") as refusal:
        load(f'{LOCAL}api_key_env = "sk-secret-123"')
    assert "secret-123" not in str(refusal.value)


def test_a_file_that_is_named_must_exist(load):
    with pytest.raises(SetupError, match=r"/nowhere\.toml cannot be read: No such file"):
        load(TURNWATCH_CONFIG="/nowhere.toml")


@pytest.mark.parametrize("vendor", VENDORS, ids=lambda vendor: vendor.name)
def test_a_vendors_key_switches_its_provider_on_with_a_priced_default(load, settings, vendor):
    from sessions_app import catalog

    settings.TURNWATCH = config = load(**{vendor.key_variable: "secret-123"})
    assert list(config.providers) == [vendor.name]
    assert "secret-123" not in repr(config)
    assert catalog.has_price(catalog.offered_models()[0])


def test_openai_speaks_responses_at_the_address_that_its_variable_names(load):
    provider = load(OPENAI_API_KEY="k", OPENAI_BASE_URL="http://127.0.0.1:1/v1").providers["openai"]
    assert (provider.protocol, provider.base_url) == ("openai-responses", "http://127.0.0.1:1/v1")


def test_the_file_wins_over_a_vendors_key_and_a_blank_key_is_no_key(load):
    config = load(LOCAL.replace("local", "openai"), OPENAI_API_KEY="k", GEMINI_API_KEY=" ")
    assert config.providers == {"openai": Provider(protocol="openai-chat")}


def test_watched_addresses_join_those_of_the_file_once_each(load):
    config = load(
        '[[watch]]\nname = "laptop"\nurl = "http://127.0.0.1:1"',
        TURNWATCH_WATCH="http://127.0.0.1:1/ http://127.0.0.1:2 http://127.0.0.1:2",
        OPENCODE_SERVER_PASSWORD="p",
    )
    assert [(watch.name, watch.password_env) for watch in config.watch] == [
        ("laptop", ""),
        ("127.0.0.1:2", "OPENCODE_SERVER_PASSWORD"),
    ]


def test_a_variable_that_is_named_but_not_set_is_pointed_out(load):
    config = load(f'{LOCAL}api_key_env = "LOCAL_KEY"')
    assert warnings_about(config, {"LOCAL_KEY": "k"}) == []
    assert "LOCAL_KEY" in warnings_about(config, {})[0]


def documented_examples():
    for page in sorted([REPOSITORY / "README.md", *REPOSITORY.glob("docs/**/*.md")]):
        blocks = re.findall(r"```toml\n(.*?)```", page.read_text(), re.DOTALL)
        yield from (pytest.param(block, id=f"{page.name}-{n}") for n, block in enumerate(blocks))
    for file in sorted(REPOSITORY.glob("docs/**/*.toml")):
        yield pytest.param(file.read_text(), id=file.name)
    help_page = (REPOSITORY / "templates/provider_help.html").read_text()
    yield pytest.param(re.search(r"<pre.*?>(.*)</pre>", help_page, re.DOTALL)[1], id="help page")


@pytest.mark.parametrize("example", list(documented_examples()))
def test_every_documented_example_loads(load, example):
    assert load(example) != Config()


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
)
@pytest.mark.parametrize("content", ["", "#", "#" + "\u8a2d\u5b9a" * 200])
def test_a_file_with_little_ascii_in_it_still_opens(load, encoding, content):
    assert load(content.encode(encoding)) == Config()


def test_a_file_past_the_size_limit_is_refused(load):
    with pytest.raises(SetupError, match="is over 1 MiB"):
        load("#" * (2**20 + 1))


def test_nesting_without_end_is_refused(load):
    with pytest.raises(SetupError, match="nested too deeply"):
        load(f"{LOCAL}body.a = {'[' * 5000}{']' * 5000}")


_VALUES = st.recursive(
    st.booleans() | st.integers() | st.text("a/~:[\0é ", max_size=4),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("body"), inner),
    max_leaves=3,
)


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(name=st.sampled_from(Provider.__struct_fields__), value=_VALUES)
def test_any_value_is_taken_or_refused_by_its_key(tmp_path_factory, name, value):
    path = Path(tmp_path_factory.getbasetemp(), "any.toml")
    path.write_text(f"providers.p = {to_toml({'protocol': 'gemini', name: value})}")
    try:
        outcome = read_config(path).providers["p"].protocol
    except SetupError as error:
        outcome = str(error)
    assert outcome == "gemini" or f": providers.p.{name}" in outcome
