import random

import pytest

from tbwriter import SummaryWriter, Tail
from tbwriter._format import scanner
from tests.support.records import record, restart, scalar, write_file


def steps(run):
    return run["x"].step.tolist() if "x" in run else []


@pytest.mark.parametrize("seed", range(4))
def test_each_point_comes_once_as_two_files_grow(tmp_path, seed):
    rng, tail, seen = random.Random(seed), Tail(tmp_path), []
    left = {
        tmp_path / f"tfevents.{part}": b"".join(
            record(scalar("x", 0, s)) for s in range(part, 4000, 2)
        )
        for part in (0, 1)
    }
    while any(left.values()):
        path, size = rng.choice(list(left)), rng.choice([1, 7, 50, 9000])
        with path.open("ab") as file:
            file.write(left[path][:size])
        left[path] = left[path][size:]
        seen += steps(tail.poll())
    assert sorted(seen) == list(range(4000))
    assert not tail.poll()


def test_a_run_that_does_not_exist_yet_and_then_restarts(tmp_path):
    tail = Tail(tmp_path / "later", "x")
    assert not tail.poll()
    with SummaryWriter(tmp_path / "later" / "run") as writer:
        writer.add_series("x", [0] * 5, range(5))
        writer.add_scalar("y", 0)
    assert {tag: len(series) for tag, series in tail.poll().items()} == {"x": 5}
    for purge_step in (3, 4):
        with SummaryWriter(tmp_path / "later" / "run", purge_step=purge_step) as writer:
            writer.add_series("x", [1, 1], [purge_step, 5])
    new = tail.poll()
    assert (steps(new), new.restarts) == ([3, 5, 4, 5], [3, 4])
    assert tail.poll().restarts == []


def test_damage_is_told_once(tmp_path):
    good = record(scalar("x", 0, 1))
    path, tail = write_file(tmp_path, good + b"garbage" * 5), Tail(tmp_path)
    with pytest.warns(UserWarning, match=f"offset {len(good)}"):
        assert steps(tail.poll()) == [1]
    with path.open("ab") as file:
        file.write(good)
    assert steps(tail.poll()) == [1]
    path.write_bytes(b"")
    with pytest.warns(UserWarning, match="shrank"):
        tail.poll()
    assert tail.poll().damage == []


def test_a_poll_looks_only_at_what_is_new(tmp_path, monkeypatch):
    one = record(scalar("x", 0))
    path, tail = write_file(tmp_path, one * 5000), Tail(tmp_path)
    tail.poll()
    looked, real = [], scanner.intact_prefix
    monkeypatch.setattr(scanner, "intact_prefix", lambda data: looked.append(data) or real(data))
    with path.open("ab") as file:
        file.write(one)
    assert len(tail.poll()["x"]) == 1
    assert looked == [one]


def test_twin_markers_in_two_polls_are_one_restart(tmp_path):
    tail, marker = Tail(tmp_path), record(restart(5))
    found = []
    for count in (1, 2):
        write_file(tmp_path, marker * count)
        found.append(tail.poll().restarts)
    assert found == [[5], []]


@pytest.mark.filterwarnings("ignore:skipped damage")
@pytest.mark.parametrize("kept", [13, 20, 30])
def test_the_record_after_a_tear_comes_wherever_polls_end(tmp_path, kept):
    first, torn, *rest = (record(scalar("x", 0, step)) for step in range(1, 6))
    data, path = first + torn[:kept] + b"".join(rest), tmp_path / "tfevents.1"
    for sizes in [*([size, len(data)] for size in range(len(data))), range(len(data) + 1)]:
        tail, seen = Tail(tmp_path), []
        for size in sizes:
            path.write_bytes(data[:size])
            seen += steps(tail.poll())
        assert seen == [1, 3, 4, 5], sizes
