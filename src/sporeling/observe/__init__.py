"""What a user can learn about a program: the history of its compilations, its first NaN, and where it failed."""
