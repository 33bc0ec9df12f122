"""What a reply cost."""

from sessions_app import catalog
from workers.providers.reply import Reply


def cost_of_reply(model: str, reply: Reply) -> float | None:
    """US dollars, or None where the usage or a price is unknown. `model` is "provider/name"."""
    provider = model.partition("/")[0]
    costs = [
        catalog.cost_of(f"{provider}/{charge.model}" if charge.model else model, charge.usage)
        for charge in reply.charges
    ]
    known = [cost for cost in costs if cost is not None]
    return sum(known) if costs and len(known) == len(costs) else None
