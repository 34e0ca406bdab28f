"""The `sporeling` command. Each subcommand is a module with a `register` function."""

from __future__ import annotations

import argparse
from collections.abc import Sequence

from sporeling.cli import inspect, predict, run, view


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="sporeling", description="Run MindSpore programs on sporeling.")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, module in {"run": run, "view": view, "inspect": inspect, "predict": predict}.items():
        module.register(commands.add_parser(name, help=module.__doc__, description=module.__doc__))
    options = parser.parse_args(argv)
    options.command(options)
