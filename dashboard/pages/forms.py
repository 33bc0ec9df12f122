"""What people type. The record does the judging; these put its sentence beside the right field."""

from collections.abc import Callable, Mapping
from enum import StrEnum
from typing import Any

from django import forms
from django.conf import settings
from django.urls import reverse

from dashboard.access.once import new_key
from dashboard.pages import starting
from sessions_app import catalog, options, profiles, workspaces
from sessions_app.lifecycle import validation
from sessions_app.lifecycle.dismissing import DismissPreview
from sessions_app.models import Session
from sessions_app.refusals import Refused
from sessions_app.text import clip, storable

POLICIES = tuple(options.POLICIES)


class Text(forms.CharField):
    def to_python(self, value: Any) -> str:
        """Browsers send every newline as CRLF, which is not what was typed."""
        return storable(super().to_python(value) or "").replace("\r\n", "\n")


class Commas(Text):
    """A list, typed on one line."""

    def prepare_value(self, value: Any) -> Any:
        return ", ".join(value) if isinstance(value, list) else value

    def clean(self, value: Any) -> list[str]:
        return [item.strip() for item in super().clean(value).split(",") if item.strip()]

    def has_changed(self, initial: Any, data: Any) -> bool:
        return self.clean(data) != (initial or [])


class Form(forms.Form):
    # The status to answer with while it has errors.
    status = 422

    def refuse(self, refusal: Refused, field: str | None = None) -> None:
        self.status = refusal.status
        self.add_error(field, str(refusal))

    def check(self, field: str, judge: Callable[[Any], object]) -> None:
        if self.cleaned_data.get(field) not in (None, ""):
            try:
                judge(self.cleaned_data[field])
            except Refused as refusal:
                self.refuse(refusal, field)

    def clean(self) -> None:
        self.check("prompt", validation.require_text)
        self.check("title", validation.require_title)
        self.check("workspace", workspaces.require_workspace)
        for name, option in options.OPTIONS.items():
            if not isinstance(self.fields.get(name), forms.ChoiceField):
                self.check(name, option.checked)


def _model(**arguments: Any) -> Text:
    attributes = {"list": "models", "autocomplete": "off", "spellcheck": "false"}
    return Text(widget=forms.TextInput(attributes), **arguments)


def _field_for(option: options.Option) -> forms.Field:
    about = option.about
    shown: dict[str, Any] = {"label": about.label, "help_text": about.hint}
    if isinstance(option.default, StrEnum):
        choices = [(str(word), offered) for word, (offered, _) in about.choices.items()]
        return forms.ChoiceField(choices=choices, initial=str(option.default), **shown)
    if option.type == float | None:
        # A number input sends nothing for what it cannot read, which would lift the limit.
        widget = forms.TextInput({"inputmode": "decimal", "placeholder": "No limit"})
        return forms.FloatField(required=False, widget=widget, **shown)
    if option.type is bool:
        return forms.BooleanField(required=False, **shown)
    if option.type is int:
        return forms.IntegerField(
            required=False, widget=forms.TextInput({"inputmode": "numeric"}), **shown
        )
    kind = Commas if option.is_list else Text
    return kind(required=False, widget=forms.TextInput({"spellcheck": "false"}), **shown)


class TitleForm(Form):
    title = Text(required=False)


class SettingsForm(TitleForm):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields |= {name: _field_for(option) for name, option in options.POLICIES.items()}

    @property
    def policies(self) -> list[forms.BoundField]:
        return [self[name] for name in options.POLICIES]


class NewSessionForm(SettingsForm):
    once = forms.CharField(required=False, initial=new_key, widget=forms.HiddenInput)
    prompt = Text(
        strip=False,
        error_messages={"required": "The prompt is blank."},
        widget=forms.Textarea(
            {"rows": 6, "autofocus": True, "placeholder": "What should the agent do?"}
        ),
    )
    # The profile whose values the other fields were showing.
    filled_from = Text(required=False, widget=forms.HiddenInput)
    model = _model(required=False)
    variant = Text(required=False, widget=forms.Select)
    workspace = Text(
        label=options.OPTIONS["workspace"].about.label,
        required=False,
        widget=forms.TextInput(
            {"list": "workspaces", "placeholder": "A new, empty folder", "spellcheck": "false"}
        ),
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["title"].widget.attrs["placeholder"] = "The prompt's first line"
        self.fields["model"].help_text = "Any provider/name from a configured provider."
        roots = ", ".join(settings.TURNWATCH.tools.workspace_roots)
        self.fields["workspace"].help_text = f"A folder under {roots}." if roots else ""
        self.variants = variant_names()
        self.fields["variant"].widget.choices = [("", "None"), *((v, v) for v in self.variants)]
        for name, option in options.OPTIONS.items():
            if option.about.label and name not in self.fields:
                self.fields[name] = _field_for(option)
            if "\n" in str(self.initial.get(name)) and name in self.fields:
                self.fields[name].widget = forms.Textarea({"rows": 3})
        self._offer_choices()

    def _offer_choices(self) -> None:
        isolation = self.fields["isolation"]
        assert isinstance(isolation, forms.ChoiceField)
        wherever = (starting.WHERE_POSSIBLE, "On a branch of its own, if it is a repository")
        isolation.choices = [wherever, *isolation.widget.choices]
        isolation.required = self.fields["sandbox"].required = False

        names = list(settings.TURNWATCH.profiles)
        self.has_profiles = bool(names)
        refill = {
            "hx-get": f"{reverse('new-session')}?part=choices",
            "hx-include": "#id_workspace, #id_model, #id_title",
            "hx-target": "#choices",
            "hx-swap": "outerHTML settle:0",
        }
        self.fields["profile"].widget = forms.Select(
            refill, [("", "None"), *((n, n) for n in names)]
        )

        ahead = starting.open_sessions()[: starting.MAX_RECENT]
        titles = {"": "Start at once"} | {str(one.pk): clip(str(one), 80) for one in ahead}
        if chosen := self["after"].value():
            titles.setdefault(str(chosen), clip(str(chosen), 80))
        self.fields["after"].widget = forms.Select(choices=list(titles.items()))

    @property
    def folded(self) -> list[forms.BoundField]:
        in_view = ("profile", "model", "workspace", "variant")
        names = [name for name in options.OPTIONS if name in self.fields and name not in in_view]
        has_variant = bool(self.variants or self["variant"].errors)
        return [self[name] for name in (*names, "title", *["variant"] * has_variant)]

    @property
    def has_folded_errors(self) -> bool:
        return any(field.errors for field in self.folded)

    @property
    def set_in_the_fold(self) -> list[str]:
        """So that a remembered command or limit does not act unseen."""
        usual = starting.defaults("")
        return [
            str(field.label)
            for field in self.folded
            if field.name in usual and field.field.has_changed(usual[field.name], field.value())
        ]

    def clean(self) -> None:
        super().clean()
        self.check("profile", profiles.require)
        if not (self.has_error("model") or self.chosen().get("model")):
            self.add_error("model", 'Name a model, as "provider/name".')
        self.check("model", catalog.require_provider)
        self.check("fallback_models", lambda models: list(map(catalog.require_provider, models)))
        if model := self.cleaned_data.get("model"):
            self.check("variant", lambda variant: catalog.require_provider(model, variant))

    def chosen(self) -> dict[str, Any]:
        """The options as the form shows them. What a request leaves out stays at its default."""
        typed = self.cleaned_data
        # A box that is not ticked is not sent.
        sent = {*self.data, *["questions"] * ("filled_from" in self.data)}
        chosen = {name: typed[name] for name in options.OPTIONS if name in typed and name in sent}
        profile = typed.get("profile", "")
        if profile != typed.get("filled_from"):
            # The fields still show another profile's values, as they do without scripts.
            edited = {name: chosen[name] for name in self.changed_data if name in chosen}
            refilled = {
                name: value
                for name, value in starting.defaults(profile).items()
                if name in self.fields
            }
            kept = {
                name: chosen[name]
                for name in ("model", "workspace")
                if name in chosen and not refilled[name]
            }
            chosen = refilled | kept | edited
        chosen["after"] = chosen.get("after") or None
        is_blank = {"isolation": "", "sandbox": "", "check_retries": None}.items()
        return {name: value for name, value in chosen.items() if (name, value) not in is_blank}


class PromptForm(Form):
    prompt = Text(strip=False, error_messages={"required": "Type something first."})
    model = _model(required=False)
    variant = Text(required=False)


class ResumeForm(Form):
    note = Text(
        label="Note to the model",
        required=False,
        help_text="It is read before the next step.",
        widget=forms.Textarea({"rows": 2}),
    )
    model = _model(required=False, help_text="Leave it empty to keep the model.")
    budget_usd = _field_for(options.OPTIONS["budget_usd"])
    budget_usd.help_text = "The budget is spent. Raise it, or the turn would stop again at once."

    def __init__(self, *args: Any, spent_usd: float | None = None, **kwargs: Any) -> None:
        """It asks for a budget only with `spent_usd`: the most that a tree at its limit spent."""
        super().__init__(*args, **kwargs)
        self.spent_usd = spent_usd
        if spent_usd is None:
            del self.fields["budget_usd"]

    def clean(self) -> None:
        super().clean()
        self.check("model", catalog.require_provider)
        if self.spent_usd is None or self.has_error("budget_usd"):
            return
        if (self.cleaned_data["budget_usd"] or 0) <= self.spent_usd:
            sentence = f"Give more than the ${self.spent_usd:.4g} that is already spent."
            self.add_error("budget_usd", sentence)


class DismissForm(Form):
    """What a dismissal would do beyond taking the named sessions off the list."""

    run_held = forms.BooleanField(required=False)
    subagents = forms.BooleanField(required=False)

    def __init__(self, *args: Any, previews: Mapping[Session, DismissPreview]) -> None:
        super().__init__(*args)
        self.previews = previews
        named, each = {session.pk for session in previews}, previews.values()
        dropped = {child.id: child for one in each for child in one.dropped_subagents}
        self.dropped = [child for child in dropped.values() if child.id not in named]
        self.held = list({turn.id: turn for one in each for turn in one.held}.values())
        self.waiting_parents = list({p.id: p for one in each for p in one.waiting_parents}.values())
        if not any(one.is_flagged for one in each):
            del self.fields["subagents"]  # They are all that there is to dismiss.

    @property
    def has_news(self) -> bool:
        return bool(self.dropped or self.held or self.waiting_parents)

    def choices(self) -> tuple[bool, bool]:
        """Whether to run what is held, and whether dropped subagents go too."""
        self.full_clean()
        return self.cleaned_data["run_held"], self.cleaned_data.get("subagents", True)


class AnswerForm(Form):
    always = forms.BooleanField(required=False)
    begins_with = Text(required=False)
    reason = Text(required=False)


def variant_names() -> list[str]:
    providers = settings.TURNWATCH.providers.values()
    return sorted({name for provider in providers for name in provider.variants})
