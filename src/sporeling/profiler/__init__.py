"""Where a program's time goes: by kernel, by source line, and in compilation."""

from sporeling.profiler.profilers import Profiler, ProfilerActivity, profile, schedule, tensorboard_trace_handler

__all__ = ["Profiler", "ProfilerActivity", "profile", "schedule", "tensorboard_trace_handler"]
