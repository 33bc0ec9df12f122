"""People and tokens in the admin. Changes go through `dashboard.access`, which records them."""

from typing import Any

from django import forms
from django.conf import settings
from django.contrib import admin, messages
from django.contrib.auth import admin as stock_admin  # noqa: F401  # Registers what we replace.
from django.contrib.auth.models import Group, User
from django.db.models import QuerySet
from django.http import HttpRequest

from dashboard.access import links, tokens, users
from dashboard.access.models import AccessEvent, ApiToken
from dashboard.access.roles import Role, actor_of, assigned_role
from sessions_app.admin.base import ModelAdmin, RecordAdmin
from sessions_app.admin.display import column, time_of
from sessions_app.admin.sessions import GUARD
from sessions_app.vocabulary import choices

admin.site.unregister([Group, User])


class UserForm(forms.ModelForm):  # type: ignore[type-arg]
    role = forms.ChoiceField(
        choices=choices(Role),
        help_text="Viewers read. Operators also start, approve, stop and restart. "
        "Admins also inspect.",
    )

    class Meta:
        model = User
        fields = ["username", "is_active"]
        help_texts = {"is_active": "When this is off, their logins and tokens do not work."}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.instance.pk:
            self.initial["role"] = assigned_role(self.instance)

    def clean(self) -> None:
        super().clean()
        others = User.objects.filter(is_superuser=True, is_active=True).exclude(pk=self.instance.pk)
        stays = self.cleaned_data.get("role") == Role.ADMIN and self.cleaned_data.get("is_active")
        if not (stays or others.exists()):
            raise forms.ValidationError("This is the only active admin. Make another one first.")


@admin.register(User)
class UserAdmin(ModelAdmin):
    form = UserForm
    list_display = [
        "username",
        column("role", lambda user: assigned_role(user)),
        "is_active",
        time_of("last_login"),
    ]
    search_fields = ["username"]
    ordering = ["username"]
    actions = ["make_link"]

    class Media:
        js = [GUARD]

    def get_queryset(self, request: HttpRequest) -> QuerySet[User]:
        return User.objects.prefetch_related("groups")

    def get_fields(self, request: HttpRequest, obj: User | None = None) -> list[Any]:
        return ["username", "role", "is_active"] if obj else ["username", "role"]

    def get_readonly_fields(self, request: HttpRequest, obj: User | None = None) -> list[str]:
        return ["username"] if obj else []  # The record names its actors by it.

    def has_delete_permission(self, request: HttpRequest, obj: User | None = None) -> bool:
        return False

    def save_model(self, request: HttpRequest, obj: User, form: UserForm, change: bool) -> None:
        role, actor = Role(form.cleaned_data["role"]), actor_of(request)
        if not change:
            obj.pk = users.add(obj.username, role, actor).pk
            self.make_link(request, User.objects.filter(pk=obj.pk))
            return
        if "role" in form.changed_data:
            users.set_role(obj, role, actor)
        if "is_active" in form.changed_data:
            users.set_active(obj, obj.is_active, actor)

    @admin.action(description="Make a one-time sign-in link")
    def make_link(self, request: HttpRequest, selected: QuerySet[User]) -> None:
        for user in selected:
            if user.is_active:
                link = settings.PUBLIC_URL + links.sign_in_path(user.username, actor_of(request))
                messages.success(request, f"Give {user} this link within the hour: {link}")
            else:
                messages.warning(request, f"The user {user} is disabled.")


@admin.register(ApiToken)
class ApiTokenAdmin(RecordAdmin):
    list_display = [
        "hint",
        "name",
        "user",
        *map(time_of, ("created_at", "last_used_at", "revoked_at")),
    ]
    list_display_links = None
    list_select_related = ["user"]
    fields = ["hint", "name", "user"]
    ordering = ["-id"]
    actions = ["revoke"]

    @admin.action(description="Revoke")
    def revoke(self, request: HttpRequest, selected: QuerySet[ApiToken]) -> None:
        for token in selected:
            tokens.revoke(token, actor_of(request))
            messages.success(request, f"The token {token} is revoked.")


@admin.register(AccessEvent)
class AccessEventAdmin(RecordAdmin):
    list_display = ["type", "username", "detail", "actor", time_of("created_at")]
    list_display_links = None
    list_filter = ["created_at"]
    ordering = ["-id"]
