from typing import Any

from django.contrib.auth.models import User
from django.core.management.base import CommandParser

from dashboard.access import users
from dashboard.access.roles import Role, role_of
from dashboard.management.base import RecordCommand

_ROLES = [role.value for role in Role]


class Command(RecordCommand):
    help = "Add, list, disable or enable people, or change a role."

    def add_arguments(self, parser: CommandParser) -> None:
        verbs = parser.add_subparsers(dest="verb", required=True)
        verbs.add_parser("list", help="show everyone, with their role")
        for verb, purpose in {
            "add": "add a person",
            "change": "give a person another role",
            "disable": "shut a person and their tokens out",
            "enable": "let a disabled person back in",
        }.items():
            arguments = verbs.add_parser(verb, help=purpose)
            arguments.add_argument("name", metavar="NAME")
            if verb in ("add", "change"):
                arguments.add_argument("--role", choices=_ROLES, required=True)

    def handle(self, *, verb: str, name: str = "", role: str = "", **_: Any) -> None:
        users.ensure_admin()
        if verb == "list":
            for user in User.objects.order_by("username").prefetch_related("groups"):
                self.stdout.write(f"{user}\t{role_of(user) or 'disabled'}")
        elif verb == "add":
            user = users.add(name, Role(role), self.actor)
            self.stdout.write(
                f"Added {user} as {role}. To let them in: turnwatch login-link {user}"
            )
        elif verb == "change":
            users.set_role(users.find(name), Role(role), self.actor)
            self.stdout.write(f"The role of {name} is now {role}.")
        else:
            users.set_active(users.find(name), verb == "enable", self.actor)
            self.stdout.write(f"The user {name} is {verb}d.")
