from functools import partial

from dashboard.access.roles import Role
from dashboard.live.consumers import PageConsumer, Rooms
from dashboard.live.rooms import ListRoom
from dashboard.setup import showing


class SettingsConsumer(PageConsumer):
    async def rooms(self, role: Role) -> Rooms | None:
        return {"settings": partial(ListRoom, showing.fragments)} if role is Role.ADMIN else None
