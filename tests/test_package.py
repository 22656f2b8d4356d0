"""The package as a whole: its public names, its imports, its examples and its docs."""

import subprocess
import sys

import pytest
from PIL import Image

import tbwriter
from tbwriter import logger
from tests.support.scripts import first_and_last, run_example, run_page

LOADED = """
import sys, tbwriter, tbwriter.logger
with tbwriter.SummaryWriter(sys.argv[1]) as writer:
    writer.add_scalar("x", 1)
tbwriter.read_tb(sys.argv[1])
print(*sys.modules)
"""


def loaded_packages(directory):
    return set(
        subprocess.check_output([sys.executable, "-c", LOADED, directory], text=True).split()
    )


def test_nothing_optional_is_imported(tmp_path):
    assert not loaded_packages(tmp_path) & {"pandas", "grpc", "PIL", "matplotlib", "fsspec", "tqdm"}


@pytest.mark.parametrize("package", [tbwriter, logger])
def test_nothing_is_public_by_accident(package):
    public = {name for name in dir(package) if not name.startswith("_")}
    assert all(getattr(package, name) is not None for name in public)
    assert public - {"logger", "integrations"} == set(package.__all__)


def test_quickstart_learns(tmp_path):
    first, last = first_and_last(run_example("quickstart.py", tmp_path))
    assert first < -20 and last > 0


def test_cartpole_learns(tmp_path):
    first, last = first_and_last(run_example("cartpole.py", tmp_path))
    assert first < 40 and last >= 200
    (table,) = tmp_path.rglob("progress.csv")
    assert logger.read_csv(table)["score_avg"].iloc[-1] == pytest.approx(last, abs=0.1)


def test_sweep_ends_with_the_table_and_the_figure(tmp_path):
    assert run_example("sweep.py", tmp_path).count(" seed=") == 6
    with Image.open(tmp_path / "runs" / "sweep.png") as figure:
        assert figure.width > 500


@pytest.mark.parametrize("page", ["writing", "reading", "rl", "sweeps", "durability", "../README"])
def test_the_code_in_the_docs_runs(tmp_path, page):
    assert run_page(f"docs/{page}.md", tmp_path) > 0
