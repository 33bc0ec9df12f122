"""What an admin types into Settings. The settings' own rules judge it."""

from typing import Any, cast

from django import forms
from msgspec.structs import replace

from dashboard.pages.forms import Commas, Form, Text
from dashboard.setup.showing import PROTOCOLS, host_of, public_address
from sessions_app.config import vendors
from sessions_app.config.errors import WrongValue
from sessions_app.config.rules import check_rules, check_url
from sessions_app.config.schema import Config, Protocol, Provider, Watch
from sessions_app.config.watching import WATCHED_IN_FOLDERS
from sessions_app.mirrors import sources
from sessions_app.setup import keys
from sessions_app.vocabulary import Source

MAX_KEY_LENGTH = 8192
MAX_MODELS = 200
MAX_MODEL_LENGTH = 200
_AS_TYPED = {"autocomplete": "off", "autocapitalize": "off", "spellcheck": "false"}


def _line(label: str, hint: str = "", example: str = "", most: int = 2000) -> Text:
    widget = forms.TextInput(_AS_TYPED | {"placeholder": example})
    return Text(label=label, help_text=hint, required=False, max_length=most, widget=widget)


class Versioned(Form):
    version = forms.CharField(required=False, widget=forms.HiddenInput)


class Judged(Versioned):
    # By the last word of a setting's key. Any other is about the entry's name.
    fields_of_settings: dict[str, str] = {}

    def judge(self, config: Config) -> None:
        try:
            check_rules(config)
        except WrongValue as wrong:
            field = self.fields_of_settings.get(wrong.key.rpartition(".")[2], "name")
            cause = str(wrong).removeprefix(f"{wrong.key}: ")
            self.add_error(field if field in self.fields else None, cause[0].upper() + cause[1:])


class ConnectionForm(Judged):
    protocol = forms.ChoiceField(label="Provider", choices=PROTOCOLS)
    # Not rendered again, also when the form comes back with an error.
    key = forms.CharField(
        label="API key",
        required=False,
        max_length=MAX_KEY_LENGTH,
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
        help_text="It is stored encrypted and never shown again. A local server may need none.",
    )
    base_url = _line(
        "Address",
        "Empty for the vendor's own. For llama.cpp, Ollama, vLLM or OpenRouter it ends in /v1.",
        "http://127.0.0.1:8080/v1",
    )
    region = _line("Region", example="us-east-1", most=64)
    name = _line("Name", "Optional. Its models are written name/model.", most=64)
    fields_of_settings = {"base_url": "base_url", "region": "region"}

    def __init__(self, data: Any, name: str = "", old: Provider | None = None, **more: Any) -> None:
        super().__init__(data, **more)
        self.chosen_name, self.old = name, old
        if old:
            del self.fields["name"], self.fields["protocol"]
            if old.protocol != "bedrock":
                del self.fields["region"]
            self.initial.update(base_url=public_address(old.base_url), region=old.region)
            if old.api_key_sealed or old.api_key_env:
                self.fields["key"].help_text = "Leave it empty to keep the one in use."

    def clean_key(self) -> str:
        key: str = self.cleaned_data["key"]
        if not (key.isascii() and key.isprintable()) or " " in key:
            raise forms.ValidationError("A key has no spaces or unusual characters. Copy it again.")
        return key

    def clean(self) -> None:
        if self.errors:
            return
        given = self.cleaned_data
        old = self.old or Provider(protocol=cast(Protocol, given["protocol"]))
        is_moved = given["base_url"] != public_address(old.base_url)
        self.provider = replace(old, base_url=given["base_url"]) if is_moved else old
        if old.protocol == "bedrock":
            self.provider = replace(self.provider, region=given["region"])
        is_local = old.protocol == "openai-chat" and given["base_url"]
        usual_name = "local" if is_local else vendors.vendor_of(old).name
        self.chosen_name = self.chosen_name or given["name"] or usual_name
        self.judge(Config(providers={self.chosen_name: self.provider}))
        if self.errors:
            return
        if is_moved and (old.headers or any(each.headers for each in old.variants.values())):
            self.add_error("base_url", "Its headers may hold secrets. Change this in the file.")
        elif given["key"]:
            sealed = keys.seal(given["key"], self.provider)
            self.provider = replace(self.provider, api_key_sealed=sealed, api_key_env="")
        elif is_moved and (old.api_key_sealed or old.api_key_env or old.protocol == "bedrock"):
            self.add_error("key", "A key is never sent on to a new address. Enter it for this one.")
        elif not (self.old or given["base_url"] or old.protocol == "bedrock"):
            self.add_error("key", "Enter the vendor's key, or the address of your own server.")


class ModelsForm(Versioned):
    others = Commas(
        label="Models that are not listed",
        required=False,
        help_text="Their names, with commas between.",
        widget=forms.TextInput(_AS_TYPED),
    )

    def __init__(self, data: Any, **more: Any) -> None:
        super().__init__(data, **more)
        self.ticked: list[str] = data.getlist("model") if data else []

    def clean(self) -> None:
        self.models = list(dict.fromkeys([*self.ticked, *self.cleaned_data.get("others", ())]))
        if not self.models:
            self.add_error(None, "Pick at least one model, or type its name.")
        elif len(self.models) > MAX_MODELS:
            self.add_error(None, f"At most {MAX_MODELS} models can be picked.")
        elif any(len(name) > MAX_MODEL_LENGTH or not name.isprintable() for name in self.models):
            self.add_error(None, f"A name is one line of up to {MAX_MODEL_LENGTH} characters.")


def _watchable() -> list[tuple[str, str]]:
    able = sources.able_to(sources.Ability.WATCH)
    titles = {str(source.name): getattr(source, "title", str(source.name)) for source in able}
    return sorted(titles.items(), key=lambda each: each[0] not in WATCHED_IN_FOLDERS)


class WatchForm(Judged):
    kind = forms.ChoiceField(label="Tool", choices=_watchable, initial=Source.CLAUDE_CODE.value)
    place = _line(
        "Folder or address",
        "Empty for the tool's usual folder. For opencode, the address of its server.",
    )
    name = _line("Name", "Shown on its sessions. It may be left empty.", most=64)
    fields_of_settings = {"path": "place", "url": "place"}

    def clean(self) -> None:
        if self.errors:
            return
        kind, place, name = (self.cleaned_data[field] for field in ("kind", "place", "name"))
        if kind in WATCHED_IN_FOLDERS:
            self.watch = Watch(name=name or kind, kind=kind, path=place)
        else:
            self.watch = Watch(name=name or _host_or(kind, place), kind=kind, url=place)
        self.judge(Config(watch=[self.watch]))


def _host_or(fallback: str, url: str) -> str:
    try:
        check_url("url", url)
    except WrongValue:
        return fallback
    return host_of(url)
