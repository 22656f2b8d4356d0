"""`ls`, `export` and `tail` on all kinds, on some steps and on several paths."""

import json
from pathlib import Path

import numpy as np
import pytest

from tbwriter import SummaryWriter, read_summaries
from tests.support.kinds import log_every_kind


@pytest.fixture(autouse=True)
def _runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, steps, restart in (("a", range(5), None), ("a", [2, 3], 2), ("b", [7], None)):
        with SummaryWriter(name, purge_step=restart) as writer:
            writer.add_hparams({"name": name})
            for step in steps:
                writer.add_scalar("x", step, step)
                writer.add_text("note", f"{step} {restart}", step)


def files_below(directory):
    found = (file for file in Path(directory).rglob("*") if file.is_file())
    return {file.relative_to(directory).as_posix(): file.read_bytes() for file in found}


@pytest.mark.parametrize(
    ("options", "count", "last"),
    [("", 4, 3), ("--purge never", 7, 3), ("--purge rewind", 4, 3), ("--steps 1:3", 2, 2)],
)
def test_ls_counts_every_kind_alike(tbwriter, options, count, last):
    (run,) = json.loads(tbwriter(f"ls a --json {options}").out)
    facts = {"count": count, "last_step": last}
    assert run["tags"] == {
        "note/text_summary": facts | {"last_value": None, "kind": "text"},
        "x": facts | {"last_value": last},
    }


def test_ls_names_the_kinds(tbwriter):
    with SummaryWriter("all") as writer:
        log_every_kind(writer)
    rows = tbwriter("ls all --tags chw sound text auto pr mesh").out.splitlines()[1:8]
    kinds = "histograms images mesh mesh mesh pr_curves audio"
    assert [row.split()[-1] for row in rows] == kinds.split()
    assert "no tag 'chx'" in tbwriter("ls all --tags chx", 2).err


def test_export_and_tail_take_several_paths(tbwriter):
    rows = tbwriter("export a b --steps 3:").out.splitlines()[1:]
    assert [row.split(",")[:3] for row in rows] == [["a", "x", "3"], ["b", "x", "7"]]
    assert len(tbwriter("tail a b --once").out.splitlines()) == 2
    assert tbwriter("tail a b --once --where name=b").out.split() == ["b", "x", "step", "7", "7.0"]


def test_export_media_applies_restarts_and_steps(tbwriter):
    tbwriter("export a b --media --steps 1: --where name=a -o out")
    texts = {1: b"1 None", 2: b"2 2", 3: b"3 2"}
    assert files_below("out") == {f"a/note/{step:08d}.txt": text for step, text in texts.items()}
    assert "-o DIR" in tbwriter("export a --media", 2).err
    assert "no image, audio or text 'x'" in tbwriter("export a --media --tags x -o x", 2).err
    assert not Path("x").exists()


def test_every_medium_gets_a_file_of_its_own_inside_the_output(tbwriter):
    with SummaryWriter("odd") as writer:
        for shade, tag in enumerate(["a/b", "a_b", "a_b", "../up", "/root", "é" * 300]):
            writer.add_image(tag, np.full((3, 2, 2), shade, np.uint8), 1)
        writer.add_audio("NUL", np.zeros(8), 2)
    tbwriter("export odd --media -o out")
    names = ["a_b/00000001.png", "a_b (2)/00000001.png", "a_b (2)/00000001-2.png"]
    names += [f"{tag}/00000001.png" for tag in ("_._up", "_root", "é" * 100)]
    items = [item.encoded for item in read_summaries("odd")]
    assert files_below("out") == dict(zip([*names, "_NUL/00000002.wav"], items, strict=True))
