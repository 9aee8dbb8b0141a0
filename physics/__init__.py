"""Optics and wave propagation in JAX: arrays and keys in, arrays out."""
