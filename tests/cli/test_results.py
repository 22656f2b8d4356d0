"""`compare`, and `plot` in the terminal."""

import csv
import io
import shlex

import pytest

from tbwriter import SummaryWriter, read_runs
from tbwriter._cli import main

HOSTILE = "=a|b_c & 5% <b>\\x--\x1b[2J"


@pytest.fixture
def tbwriter(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for index, (algo, top) in enumerate([(HOSTILE, 1), (HOSTILE, 2), ("ppo", 8), ("ppo", 9)]):
        for env in (1, 2):
            with SummaryWriter(f"runs/{index}-{env}") as writer:
                writer.add_hparams({"algo": algo, "env": env})
                writer.add_series("score", [0, top * env], [0, 10])
                writer.add_series("tokens", [0, 700], [0, 10])

    def call(line, status=0):
        assert main(shlex.split(line)) == status
        printed = capsys.readouterr()
        assert "\x1b" not in printed.out + printed.err
        return printed.err if status else printed.out

    return call


COMPARE = "compare runs --tag score --by algo"


def test_the_table_in_each_format(tbwriter):
    line = f"{COMPARE} --where env=1 --format"
    assert tbwriter(f"{line} text").split()[7:13] == ["ppo", "2", "8.500", "2.147", "14.853", "0"]
    assert tbwriter(f"{line} markdown").splitlines()[-1] == (
        r"| =a\|b_c \& 5% \<b\>\\x--\\x1b\[2J | 2 | 1.500 | -4.853 | 7.853 | 0.01 | 0 |"
    )
    assert (
        tbwriter(f"{line} latex")
        .splitlines()[-3]
        .startswith(r"=a\textbar{}b\_c \& 5\% \textless{}b\textgreater{}\textbackslash{}x-{}-")
    )
    _, best, other = csv.reader(io.StringIO(tbwriter(f"{line} csv")))
    assert (best[5], other[0][:4]) == ("", "'=a|")
    assert float(other[3]) == pytest.approx(-4.8531024)


def test_only_the_text_table_says_which_way_is_better(tbwriter):
    assert "--goal min" in tbwriter(COMPARE)
    assert "--goal" not in tbwriter(f"{COMPARE} --goal min") + tbwriter(f"{COMPARE} --format csv")


def test_across_with_bounds(tbwriter):
    text = tbwriter(f"{COMPARE} --across env --bounds 1=0:10 --bounds 2=0:20 --format csv")
    assert [float(row["score"]) for row in csv.DictReader(io.StringIO(text))][-2:] == pytest.approx(
        [0.85, 0.15]
    )
    assert "for 2" in tbwriter(f"{COMPARE} --across env --bounds 1=0:10", 2)


def test_plot_draws_in_the_terminal(tbwriter):
    text = tbwriter("plot runs --tag score --by algo --col env --x tokens --label ppo=PPO")
    assert max(map(len, text.splitlines())) <= 80
    assert all(part in text for part in ("env=2, score", "700", "oo PPO (n=2)", "mean ± 1 std"))
    assert text.count("o") > 100


def test_the_figures_options(tbwriter, tmp_path):
    line = "plot runs --tag score --tag tokens --by algo --band none --show-runs -o out.svg"
    tbwriter(f"{line} --colors '#123456' --colors '#abcdef' --labels First --labels Second")
    picture = (tmp_path / "out.svg").read_text("utf-8")
    assert all(part in picture for part in ("#123456", "#abcdef", "Second (n=4)"))
    assert "'sac=red'" in tbwriter(f"{line} --colors ppo=red --colors sac=red", 2)


def test_reduce_leaves_out_points_with_too_few_runs(tbwriter):
    with SummaryWriter("runs/longer") as writer:
        writer.add_series("score", [0, 5], [0, 11])
    tbwriter("reduce runs --tags score --min-count 2 -o out")
    (run,) = read_runs("out").values()
    assert (run["score"].step.tolist(), run["score/count"].value.tolist()) == ([0, 10], [9, 9])


@pytest.mark.filterwarnings("ignore:.*too large for float32", "ignore:overflow")
def test_the_terminal_draws_a_loss_that_diverges_in_double_precision(tbwriter):
    for seed in range(3):
        with SummaryWriter(f"diverged/{seed}") as writer:
            values = [1, 2, 3, 1e200 if seed == 0 else 4]
            writer.add_series("loss", values, range(4), double_precision=True)
    assert "** n=3" in tbwriter("plot diverged --tag loss --show-runs")
