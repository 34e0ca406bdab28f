"""What `sporeling run --profile` does."""

from __future__ import annotations

import atexit
import os
import sys

from sporeling.profiler.profilers import Profiler


def profile_until_exit(folder: str | None) -> None:
    """Print the tables when the program ends, however it does, and save them with the trace if there is a folder."""
    profiler, path, process = Profiler(), folder and os.path.abspath(folder), os.getpid()

    def report() -> None:
        if os.getpid() == process:  # not in a forked child
            profiler.stop()
            print(profiler.summary(), file=sys.stderr)
            if path:
                profiler.save(path)
                print(f"The whole tables and the trace are in {path}.", file=sys.stderr)

    atexit.register(report)
