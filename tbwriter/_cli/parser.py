"""Put the commands together into one parser."""

import argparse
import importlib
from typing import NoReturn

import tbwriter
from tbwriter._cli import commands


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see {self.prog} --help)\n")


def make_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="tbwriter",
        description="Look at, export and mend TensorBoard logs.",
        epilog="example: tbwriter ls runs",
    )
    parser.add_argument("--version", action="version", version=tbwriter.__version__)
    choices = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in commands.NAMES:
        module = importlib.import_module(f"{commands.__name__}.{name}")
        command = choices.add_parser(
            name,
            help=module.__doc__,
            description=module.__doc__,
            epilog=f"example:\n  tbwriter {name} {module.EXAMPLE}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        command.set_defaults(command=module.run)
        module.add_arguments(command)
    return parser
