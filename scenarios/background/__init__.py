"""Simulated threats on a site's real background."""
