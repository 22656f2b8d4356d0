"""Seeded property tests: protobuf must read exactly what was encoded."""

import math
import random

import numpy as np
import pytest

from tbwriter._format import scalar_encoder as encoder
from tbwriter._format.scalar_encoder import RowEncoder, Style
from tests.support.records import parse, record, scalar


def random_tag(rng):
    size = rng.choice([1, 5, 20, *range(100, 135), 300, 17_000])
    return "".join(rng.choices(rng.choice(["abc/_ ", "aé損🙂"]), k=size))[:size]


def random_step(rng, bits):
    return rng.getrandbits(bits) - (2**63 if bits == 64 else 0)


def random_value(rng):
    special = [0.0, -0.0, math.inf, -math.inf, math.nan, 1e-45, 3.4e38]
    return float(np.float32(rng.choice([rng.uniform(-9, 9), rng.choice(special)])))


def facts(event):
    (value,) = event.summary.value
    number = value.tensor.float_val[0] if value.HasField("tensor") else value.simple_value
    return value.tag, event.wall_time, event.step, repr(number)


@pytest.mark.parametrize("bits", [1, 7, 8, 14, 15, 22, 29, 36, 43, 50, 57, 63, 64])
@pytest.mark.parametrize(("rows", "widest"), [(3, 1), (3, 5), (300, 1), (80, 9)])
def test_rows(bits, rows, widest):
    rng, subject = random.Random(bits * rows), RowEncoder()
    tags = []
    for _ in range(2):  # the second batch brings tags that the templates do not have yet
        for tag in [random_tag(rng) for _ in range(12)]:
            tags.append((tag, subject.add_tag(tag, rng.choice([Style.SIMPLE, Style.TENSOR]))))
        packed, expected = [], []
        for _ in range(rows):
            chosen = rng.sample(tags, rng.randint(1, widest))
            time, step = rng.uniform(-1e9, 2e9), random_step(rng, bits)
            values = [random_value(rng) for _ in chosen]
            ids = encoder.pack_ids([tag_id for _, tag_id in chosen])
            packed.append(encoder.row_format(len(chosen)).pack(time, step, ids, *values))
            expected += [(t, time, step, repr(v)) for (t, _), v in zip(chosen, values, strict=True)]
        assert list(map(facts, parse(subject.encode(packed)))) == expected
        assert encoder.count_points(packed) == len(expected)


@pytest.mark.parametrize("seed", range(40))
def test_series(seed):
    rng = random.Random(seed)
    tag, bits, count = random_tag(rng), rng.randint(1, 64), rng.randint(1, 40)
    steps = np.array([random_step(rng, bits) for _ in range(count)])
    values = np.array([random_value(rng) for _ in range(count)], np.float32)
    times = np.array([rng.uniform(0, 2e9) for _ in range(count)]) if seed % 2 else 17.25
    doubles = np.array([rng.random() for _ in range(count)]) if seed % 3 == 0 else None
    events = parse(encoder.encode_series(tag, times, steps, values, doubles))
    columns = np.broadcast_to(times, count).tolist(), steps.tolist(), map(repr, values.tolist())
    assert list(map(facts, events)) == [(tag, *row) for row in zip(*columns, strict=True)]
    if doubles is not None:
        assert [e.summary.value[0].tensor.double_val[0] for e in events] == doubles.tolist()


def test_records_are_byte_for_byte_those_of_protobuf():
    subject = RowEncoder()
    tag_id = subject.add_tag("loss", Style.SIMPLE)
    rows = [encoder.ROW.pack(1.5, step, tag_id, 0.25) for step in range(200, 400)]
    expected = [record(scalar("loss", 0.25, step)) for step in range(200, 400)]
    assert subject.encode(rows) == b"".join(expected)
    assert subject.encode(rows[:2]) == b"".join(expected[:2])
