"""Figures: arrays in, matplotlib figures out. Nothing here reads a dataset or imports JAX."""
