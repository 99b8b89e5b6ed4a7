"""The `facegraph` command. Each subcommand is a module that imports its work only when run."""

import argparse
from collections.abc import Sequence
from importlib import import_module

from facegraph import __version__
from facegraph.errors import exit_status

COMMANDS = ("clean", "review", "export", "overlap", "prepare", "train", "reproduce")


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="facegraph", description="Find and remove label noise in face data sets."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in COMMANDS:
        module = import_module(f"facegraph.cli.{name}")
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.configure(command)
        command.set_defaults(handler=module.run)
    args = parser.parse_args(argv)
    return exit_status(lambda: args.handler(args))
