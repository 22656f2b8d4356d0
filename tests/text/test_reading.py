import re

import numpy as np
import pytest

import tbwriter
from tbwriter import logger, read_monitor

HEADER = '#{"t_start": 100.5, "env_id": "x"}\n'
PLAIN = HEADER + "r,l,t,note\n1234.5,10,0.25,a#b\n-2.125,1000,3,#c\n"
SEMICOLONS = HEADER + "r;l;t;note\n1234,5;10;0,25;a#b\n-2,125;1000;3;#c\n"
RESAVED = {
    "plain": PLAIN,
    "bom": "\ufeff" + PLAIN,
    "crlf": PLAIN.replace("\n", "\r\n"),
    "cr": PLAIN.replace("\n", "\r"),
    "no final newline": PLAIN.rstrip(),
    "semicolons": SEMICOLONS,
    "grouped": SEMICOLONS.replace("1234,5", "1.234,5").replace("1000", "1.000"),
    "quoted groups": PLAIN.replace("1234.5", '"1,234.5"').replace("1000", '"1,000"'),
    "tabs": PLAIN.replace(",", "\t"),
    "hint": "sep=;\n" + SEMICOLONS,
    "blank rows": PLAIN.replace("\n", "\n\n,,,\n"),
    "spaces only": PLAIN.replace("b\n", "b\n  \n"),
    "title": "Results,,,\nExported,2024,,\n" + PLAIN,
    "title as wide as the table": "My run,seed 3,final,best\n" + PLAIN,
    "spaces": PLAIN.replace(",", ", "),
    "accounting": PLAIN.replace("-2.125", "(2.125)"),
    "quoted decimal commas": re.sub(r"(-?\d+),(\d+)", r'"\1,\2"', SEMICOLONS).replace(";", ","),
    "capitals": PLAIN.replace("r,l,t", "R,L,T"),
    "split header": PLAIN.replace(HEADER, '"#{""t_start"": 100.5"," ""env_id"": ""x""}",,\n'),
    "padded": PLAIN.replace("\n", ",,\n"),
    "utf-16": PLAIN.encode("utf-16"),
}


def saved(tmp_path, content, name="monitor.csv"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return tmp_path / name


def as_lists(columns):
    return {name: column.tolist() for name, column in columns.items()}


@pytest.mark.parametrize("content", RESAVED.values(), ids=RESAVED)
def test_a_file_saved_again_gives_the_same_numbers(tmp_path, content):
    saved(tmp_path, '{"t_start": 100}\n{"r": 7, "l": 1, "t": 1, "note": "j"}\n', "0.monitor.json")
    saved(tmp_path, content)
    assert as_lists(read_monitor(tmp_path)) == {
        "r": [1234.5, 7, -2.125],
        "l": [10, 1, 1000],
        "t": [0.75, 1, 3.5],
        "note": ["a#b", "j", "#c"],
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("r;l;t\n1,234;5;6\n", "line 2 has '1,234', which may have a decimal mark"),
        ("r;l;t\n1,5;5;6.5\n", "decimal mark is unclear"),
        ("r;l;t\n6.442.953;1000;16.512.359\n", "line 2 has '6.442.953'"),
        ("1,2,3\n4,5,6\n", "no row of column names"),
        ("r,l,r\n1,2,3\n", "two columns 'r'"),
        ("a,b\n1,2\n", "needs the columns r, l and t"),
        ("r,l,t\n$1,2,3\n$1,2,3\n", r"line 2 has '\$1'"),
        ('{"r": 1, "l": 2}\n', "JSON object on its first line"),
        (b"PK\x03\x04", "workbook"),
    ],
)
def test_what_is_ambiguous_is_named(tmp_path, content, message):
    with pytest.raises(tbwriter.Error, match=message) as caught:
        read_monitor(saved(tmp_path, content))
    assert "monitor.csv" in str(caught.value)


def test_a_start_that_is_no_time_is_ignored(tmp_path):
    file = saved(tmp_path, '{"t_start": NaN}\n{"r": 1, "l": 1, "t": 2}\n', "monitor.json")
    with pytest.warns(UserWarning, match="ignored its t_start, which is nan"):
        assert read_monitor(file)["t"].tolist() == [2]


def test_garbled_rows_are_skipped_by_line(tmp_path):
    rows = ["1,1,1", "2,2", '"3,3,3', "4,4,4", "--5,5,5", "6,6,6,6", "7,7,7", "8,8,8", "9,9,9"]
    with pytest.warns(UserWarning, match="4 garbled rows, at lines 4, 5, 7, 8$"):
        episodes = read_monitor(saved(tmp_path, HEADER + "r,l,t\r\r\n" + "\r\r\n".join(rows)))
    assert episodes["r"].tolist() == [1, 4, 7, 8, 9]
    assert (episodes["r"].dtype, episodes["l"].dtype) == (np.float64, np.int64)


def test_progress_tables(tmp_path):
    with pytest.warns(UserWarning, match="kept 'size' as text"):
        frame = logger.read_csv(saved(tmp_path, '#n,size,on,x\n1,"64,128",True,NA\n2,,False,2.5\n'))
    assert frame["#n"].tolist() == [1, 2] and frame["size"][0] == "64,128"
    assert frame["on"].tolist() == [True, False]
    np.testing.assert_array_equal(frame["x"], [np.nan, 2.5])
    with pytest.warns(UserWarning, match="lines 3$"):
        frame = logger.read_json(saved(tmp_path, '\ufeff{"a": NaN}\n\n{"a"\r\n{"b": "0"}'))
    assert frame.shape == (2, 2) and frame["b"][1] == "0"


def test_doubtful_progress_rows_warn(tmp_path):
    with pytest.warns(UserWarning, match="1 garbled rows, at lines 3"):
        frame = logger.read_csv(saved(tmp_path, "loss,step\n1.5,1\n2.5.75,2\n3.5,3\n"))
    assert frame["loss"].tolist() == [1.5, 3.5]
    with pytest.warns(UserWarning, match="took line 1 for the column names"):
        logger.read_csv(saved(tmp_path, "PPO run 3, seed 1\nloss,step\n1.5,10\n2,11\n"))


@pytest.fixture
def text(shared):
    return shared / "real-logs" / "text"


@pytest.mark.parametrize(
    ("name", "files"),
    [("baselines-monitor-2019", 1), ("baselines-ppo2-mpi", 4), ("baselines-empty", 1),
     ("sb2-monitor-extra-column", 1), ("sb3-monitor-windows", 1), ("sb3-monitor-zoo", 1)],
)  # fmt: skip
def test_real_monitors(text, name, files):
    paths = list((text / name).glob("*monitor.csv"))
    rows = [line.split(",") for p in paths for line in p.read_text().splitlines()[2:] if line]
    episodes = read_monitor(text / name)
    assert len(paths) == files and (np.diff(episodes["t"]) >= 0).all()
    assert sorted(episodes["r"]) == sorted(float(row[0]) for row in rows)
    assert ("max index" in episodes) == name.startswith("sb2")


def test_real_garbled_monitors(text):
    with pytest.warns(UserWarning, match="lines 425, 628, 647, 2525$"):
        assert len(read_monitor(text / "baselines-monitor-garbled")["r"]) == 3500
    with pytest.warns(UserWarning, match="lines 3$"):
        assert read_monitor(text / "baselines-progress-json")["r"][0] == -643.714571


@pytest.mark.parametrize("name", ["baselines-progress-json", "baselines-ddpg", "baselines-empty"])
def test_real_progress_files_agree_with_their_twins(text, name):
    table = logger.read_csv(text / name / "progress.csv")
    objects = logger.read_json(text / name / "progress.json")
    assert table.shape == objects.shape and table.empty == (name == "baselines-empty")
    for column in objects.select_dtypes("number"):
        np.testing.assert_allclose(table[column], objects[column], rtol=1e-6)


def test_real_progress_agrees_with_its_event_file(text):
    table = logger.read_csv(text / "baselines-ppo2-mpi" / "progress.csv")
    events = logger.read_tb(text.parent / "events" / "baselines-ppo2")
    np.testing.assert_allclose(events, table[events.columns], rtol=1e-6)
    with pytest.raises(ValueError, match="one JSON array"):
        logger.read_json(text / "not-a-log-progress-json" / "progress.json")


@pytest.mark.parametrize(
    "content",
    [
        'a,b\n"1,234.5",2\n7,3\n',
        '"a","b"\n"1234.5","2"\n"7","3"\n',
        'a,b\r\n"1234,5","2,0"\r\n"7,0","3,0"\r\n',
        "a;b\n1234,5;2\n7;3\n",
        "Results\na,b\n1234.5,2\n7,3\n",
        "a,b\n1234.5,2\na,b\n7,3\n",
    ],
)
def test_a_dialect_is_guessed_where_the_strict_reading_fails(tmp_path, content):
    assert logger.read_csv(saved(tmp_path, content)).to_dict("list") == {
        "a": [1234.5, 7],
        "b": [2, 3],
    }


def test_a_quoted_minus_is_a_spreadsheets(tmp_path):
    """The logger puts an apostrophe in front of such text."""
    assert logger.read_csv(saved(tmp_path, 'a\n"-1,234.5"\n'))["a"].tolist() == [-1234.5]


def test_commas_in_a_released_loggers_text_stay_text(tmp_path):
    with pytest.warns(UserWarning, match="kept '[ab]' as text"):
        frame = logger.read_csv(saved(tmp_path, 'a,b\n"0,1","0,1"\n"2,3","2,3"\n'))
    assert frame["a"].tolist() == ["0,1", "2,3"]
