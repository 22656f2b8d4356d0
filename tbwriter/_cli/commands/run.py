"""Run a script with tbwriter's writers in place of torch's and tensorboardX's."""

from argparse import REMAINDER, ArgumentParser, Namespace

from tbwriter._errors import BadValueError

EXAMPLE = "train.py --lr 0.1"


def add_arguments(parser: ArgumentParser) -> None:
    """For the help. A command line that names a program goes to `_cli.program`, unparsed."""
    parser.usage = "%(prog)s [-h] (SCRIPT | -m MODULE) [ARGS ...]"
    parser.add_argument("script", nargs="?", metavar="SCRIPT", help="a file, directory or zip file")
    parser.add_argument("-m", metavar="MODULE", help="run a module, as python -m does")
    parser.add_argument("args", nargs=REMAINDER, metavar="ARGS", help="the program's arguments")


def run(args: Namespace) -> None:
    raise BadValueError("run needs a script, or -m and a module (see tbwriter run --help)")
