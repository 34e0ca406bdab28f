"""What the compiler and running programs tell those who ask: the viewer, the profiler and the check for NaN."""
