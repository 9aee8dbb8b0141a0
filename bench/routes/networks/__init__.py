"""The neural routes, and the adapters through which a user's network becomes one."""

from sagnac.bench.routes.networks.adapters import flax_route, torch_route
from sagnac.bench.routes.networks.builtin import NETWORK_ROUTES

__all__ = ["NETWORK_ROUTES", "flax_route", "torch_route"]
