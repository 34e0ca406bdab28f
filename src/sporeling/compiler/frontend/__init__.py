"""From a Python function and one call of it to a typed graph. `specialise` drives the rest.

- `source` and `normalise` rewrite the user's functions to call `hooks`, and `untyped` prints them.
- `reach` finds the Python state that they can get at, and `guards` tells whether it has changed.
- `tracer` is the tape. `control`, `regions` and `recursion` turn branches, loops and self-calls into regions.
- `numbers` stands in for Python numbers that depend on tensors, and `purity` says which calls can be staged.
- `arguments`, `signatures` and `variability` decide what is an input; `templates` rebuilds what comes out.
"""
