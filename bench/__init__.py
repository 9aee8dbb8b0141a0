"""One benchmark for simulated and real recordings."""
