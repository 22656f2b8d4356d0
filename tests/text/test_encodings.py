import codecs
import random

import bs4.dammit
import pytest

from tbwriter import logger, read_monitor


@pytest.fixture(autouse=True)
def _with_a_detector_that_must_not_be_asked(monkeypatch):
    class Detector:
        def detect(self, data):
            pytest.fail("the result would depend on what is installed")

    monkeypatch.setattr(bs4.dammit, "chardet_module", Detector())


@pytest.fixture
def saved(tmp_path):
    def save(data):
        (tmp_path / "monitor.csv").write_bytes(data)
        return tmp_path / "monitor.csv"

    return save


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("text", ["±", "é", "Ã©", "中", "<?xml encoding='latin-1'?>é"])
def test_unicode_is_no_guess(saved, encoding, text):
    assert logger.read_csv(saved(f"a,b\n1,{text}\n".encode(encoding)))["b"].tolist() == [text]


def test_a_guess_warns(saved):
    with pytest.warns(UserWarning, match="not valid UTF-8; read it as Windows-1252"):
        assert logger.read_csv(saved("a,b\n1,5 €\n".encode("cp1252")))["b"].tolist() == ["5 €"]


@pytest.mark.parametrize("data", [b"", codecs.BOM_UTF8, codecs.BOM_UTF16_LE])
def test_an_empty_file_is_read_in_silence(saved, data, caplog):
    assert logger.read_csv(saved(data)).empty and not caplog.records


@pytest.mark.parametrize("mark", [b"", codecs.BOM_UTF8])
def test_numbers_outlast_garbage_and_cut_characters(saved, mark):
    rng = random.Random(0)
    first, second = "r;l;t;k\n\u22121,5;1\u202f000;1;é\n".encode(), "2;2\xa0000;2;中".encode()
    rows = [b"\xff" + rng.randbytes(40) + b"\n" for _ in range(30)]
    for data in [first + second[:-1], *(first + row + second for row in rows)]:
        with pytest.warns(UserWarning, match="not valid UTF-8|garbled"):
            episodes = read_monitor(saved(mark + data))
        assert (episodes["r"].tolist(), episodes["l"].tolist()) == ([-1.5, 2], [1000, 2000])
