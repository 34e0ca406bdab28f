"""Runs optimized graphs: a host executor, and the back ends that compile its segments."""
