"""What people type. The record does the judging; these put its sentence beside the right field."""

from collections.abc import Callable
from typing import Any

from django import forms
from django.conf import settings

from sessions_app import catalog, workspaces
from sessions_app.lifecycle import validation
from sessions_app.refusals import Refused
from sessions_app.text import storable
from sessions_app.vocabulary import Approvals, OnInterrupt, OnSubagentDrop

POLICIES = ("approvals", "on_interrupt", "on_subagent_drop", "budget_usd")


class Text(forms.CharField):
    def to_python(self, value: Any) -> str:
        """Browsers send every newline as CRLF, which is not what was typed."""
        return storable(super().to_python(value) or "").replace("\r\n", "\n")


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
        self.check("budget_usd", validation.require_budget)
        self.check("workspace", workspaces.require_workspace)


def _model(**options: Any) -> Text:
    attributes = {"list": "models", "autocomplete": "off", "spellcheck": "false"}
    return Text(widget=forms.TextInput(attributes), **options)


def _budget(help_text: str) -> forms.FloatField:
    widget = forms.NumberInput({"placeholder": "No limit"})
    return forms.FloatField(
        required=False, label="Budget in US dollars", help_text=help_text, widget=widget
    )


class TitleForm(Form):
    title = Text(required=False)


class SettingsForm(TitleForm):
    approvals = forms.ChoiceField(
        label="Commands and edits",
        choices=[
            (Approvals.ASK.value, "Ask me first"),
            (Approvals.AUTO.value, "Run without asking"),
        ],
        help_text="The shell is not a sandbox.",
    )
    on_interrupt = forms.ChoiceField(
        label="When a reply is cut off",
        choices=[
            (OnInterrupt.ASK.value, "Wait for me to resume"),
            (OnInterrupt.RESUME.value, "Resume automatically"),
        ],
        help_text="Never past a command whose outcome is unknown.",
    )
    on_subagent_drop = forms.ChoiceField(
        label="When a subagent drops",
        choices=[
            (OnSubagentDrop.REPORT.value, "Tell the parent and go on"),
            (OnSubagentDrop.WAIT.value, "Hold the parent for me"),
        ],
        help_text="Either way you can restart it.",
    )
    budget_usd = _budget("Covers the whole tree.")


class NewSessionForm(SettingsForm):
    prompt = Text(
        strip=False,
        error_messages={"required": "The prompt is blank."},
        widget=forms.Textarea(
            {"rows": 6, "autofocus": True, "placeholder": "What should the agent do?"}
        ),
    )
    model = _model(error_messages={"required": 'Name a model, as "provider/name".'})
    variant = Text(required=False, widget=forms.Select)
    workspace = Text(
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

    def clean(self) -> None:
        super().clean()
        self.check("model", catalog.require_provider)
        if model := self.cleaned_data.get("model"):
            self.check("variant", lambda variant: catalog.require_provider(model, variant))


class PromptForm(Form):
    prompt = Text(strip=False, error_messages={"required": "Type something first."})
    model = _model(required=False)
    variant = Text(required=False)


class ResumeForm(Form):
    model = _model(required=False, help_text="Leave it empty to keep the model.")
    budget_usd = _budget("The budget is spent. Raise it, or the turn will stop again at once.")

    def clean(self) -> None:
        super().clean()
        self.check("model", catalog.require_provider)


class AnswerForm(Form):
    always = forms.BooleanField(required=False)
    begins_with = Text(required=False)
    reason = Text(required=False)


def variant_names() -> list[str]:
    providers = settings.TURNWATCH.providers.values()
    return sorted({name for provider in providers for name in provider.variants})
