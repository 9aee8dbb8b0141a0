"""From raw samples to a route's input: conditioning, alignment, features, and their cache."""
