"""The neural routes, and the adapters through which a user's network becomes one."""
