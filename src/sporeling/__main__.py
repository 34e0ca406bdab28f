"""`python -m sporeling`."""

from sporeling.cli import main

if __name__ == "__main__":
    main()
