"""The `sporeling` command. Each subcommand is a module with a `register` function."""

from __future__ import annotations

import argparse
from collections.abc import Sequence

from sporeling.cli import run, view


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="sporeling", description="Run MindSpore programs on sporeling.")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    run.register(commands.add_parser("run", help=run.__doc__, description=run.__doc__))
    view.register(commands.add_parser("view", help=view.__doc__, description=view.__doc__))
    options = parser.parse_args(argv)
    options.command(options)
