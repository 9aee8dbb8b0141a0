"""Plans of trials: the benchmark, sweeps and the studies."""
