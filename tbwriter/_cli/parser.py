"""Put the commands together into one parser."""

import argparse
import importlib
from typing import Any, NoReturn

import tbwriter
from tbwriter._cli import commands
from tbwriter._cli.arguments import swallowed_path
from tbwriter._passwords import hide_passwords


class _Parser(argparse.ArgumentParser):
    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        self._parsed = namespace or argparse.Namespace()
        return super().parse_known_args(args, self._parsed)

    def error(self, message: str) -> NoReturn:
        if "required: PATH" in message and (cause := swallowed_path(self._parsed)):
            message += f"; {cause}"
        self.exit(2, f"{self.prog}: {hide_passwords(message)} (see {self.prog} --help)\n")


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
