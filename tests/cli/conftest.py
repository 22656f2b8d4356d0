import pytest

from tbwriter._cli import main


@pytest.fixture
def tbwriter(capsys):
    """Runs a command line, checks its exit status, and returns what it printed."""

    def call(line, status=0):
        try:
            ended = main(line.split())
        except SystemExit as stop:
            ended = stop.code
        printed = capsys.readouterr()
        assert ended == status, printed.err
        return printed

    return call
