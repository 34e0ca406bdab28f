"""The graph compiler: from a Python function, or a recording, to an executable."""
