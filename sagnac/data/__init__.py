"""One dataset format for simulated and real recordings."""
