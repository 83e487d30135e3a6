"""Benchmarks: ``suite`` tracks fastmlp over time with asv; ``compare`` races it with its peers."""
