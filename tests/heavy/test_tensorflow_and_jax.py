import jax.numpy as jnp
import numpy as np
import pytest
import tensorflow as tf

import tbwriter
from tbwriter import SummaryWriter, read_summaries, read_tb
from tests.support.records import files_in


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int32"])
@pytest.mark.parametrize(
    "make", [jnp.array, lambda v, t: tf.cast(v, t), lambda v, t: tf.Variable(tf.cast(v, t))]
)
def test_their_arrays_are_values(tmp_path, make, dtype):
    with SummaryWriter(tmp_path) as writer:
        writer.add_scalar("x", make(3, dtype), make(0, "int32"))
        writer.add_scalar("x", 3, make(1, dtype))
        writer.log({"x": make([3], dtype)}, 2)
        writer.add_series("x", make([3, 3], dtype), make([3, 4], dtype))
        writer.add_histogram("h", make([1, 2], dtype), bins=1)
        writer.add_image("i", make([[[1]]], dtype))
        writer.add_hparams({"n": make(3, dtype)})
    run = read_tb(tmp_path)
    assert (run.to_pandas()["x"].to_dict(), run.hparams) == (
        {0: 3, 1: 3, 2: 3, 3: 3, 4: 3},
        {"n": 3},
    )
    assert [item.value.tolist() for item in read_summaries(tmp_path)] == [
        [[1, 2, 2]],
        [[[255] * 3]],
    ]


def test_tensorflow_reads_what_we_write(tmp_path):
    steps = [*range(-3, 3000), 2**62]
    with SummaryWriter(tmp_path) as writer:
        for step in steps:
            writer.add_scalar("x", step % 7, step)
        writer.add_summary(tf.compat.v1.Summary(value=[{"tag": "x", "simple_value": 0}]), 0)
    events = list(tf.compat.v1.train.summary_iterator(str(files_in(tmp_path)[0])))[1:]
    found = [(event.step, event.summary.value[0].simple_value) for event in events]
    assert found == [(step, step % 7) for step in [*steps, 0]]


def test_we_read_what_tensorflow_writes(tmp_path):
    pictures = np.random.default_rng(0).integers(0, 256, (2, 4, 5, 3), np.uint8)
    with tf.summary.create_file_writer(str(tmp_path)).as_default(step=4):
        for step in range(300):
            tf.summary.scalar("s", step / 2, step)
        tf.summary.histogram("h", [1.0, 1.0, 3.0], buckets=2)
        tf.summary.image("i", pictures)
        tf.summary.audio("a", tf.fill((1, 3, 2), 0.5), 8000)
        tf.summary.text("t", [["a", "b"], ["c", "é"]])
    assert read_tb(tmp_path)["s"].value.tolist() == [step / 2 for step in range(300)]
    items = list(read_summaries(tmp_path))
    kinds = [tbwriter.Histogram, tbwriter.Image, tbwriter.Image, tbwriter.Audio, tbwriter.Text]
    assert list(map(type, items)) == kinds and items[3].sample_rate == 8000
    expected = [
        [[1, 2, 2], [2, 3, 1]],
        *pictures.tolist(),
        [[0.5] * 2] * 3,
        [["a", "b"], ["c", "é"]],
    ]
    assert [item.value.tolist() for item in items] == expected


DTYPES = {
    dtype.name: dtype
    for dtype in [*vars(tf.dtypes).values(), *vars(tf.dtypes.experimental).values()]
    if isinstance(dtype, tf.DType) and dtype not in (tf.string, tf.resource, tf.variant)
}


@pytest.mark.parametrize("name", DTYPES)
def test_every_dtype_that_tensorflow_writes(tmp_path, name):
    dtype = DTYPES[name]
    numpy_dtype = np.dtype(dtype.as_numpy_dtype)
    patterns = {"bool": 2, "int2": 4, "uint2": 4, "int4": 16, "uint4": 16, "float4_e2m1fn": 16}
    octets = np.arange(patterns.get(name, 256), dtype=np.uint8).repeat(numpy_dtype.itemsize)
    numbers = octets.view(numpy_dtype)
    plain = np.dtype(name[1:] if dtype.is_quantized else complex if dtype.is_complex else float)
    with np.errstate(invalid="ignore"):
        expected = numbers.view(plain) if dtype.is_quantized else numbers.astype(plain)
    with tf.summary.create_file_writer(str(tmp_path)).as_default(step=0):
        tf.summary.write("all", tf.constant(numbers, dtype))
        tf.summary.write("one", tf.constant(numbers[1:2].reshape(()), dtype))
        if not dtype.is_quantized:  # one value in a typed field stands for all three
            made = tf.make_tensor_proto(numbers[1:2], dtype, [3])
            summary = tf.compat.v1.Summary(value=[{"tag": "typed", "tensor": made}])
            tf.summary.experimental.write_raw_pb(summary.SerializeToString())
    found = {item.tag: item.value.astype(plain) for item in read_summaries(tmp_path)}
    np.testing.assert_array_equal(found["all"], expected)
    assert (found["one"] if dtype.is_complex else read_tb(tmp_path)["one"].value) == expected[1]
    assert dtype.is_quantized or found["typed"].tolist() == [expected[1]] * 3


def test_their_arrays_are_measured_before_they_are_fetched(tmp_path, monkeypatch):
    monkeypatch.setattr("tbwriter._format.kinds.common.MAX_PAYLOAD", 1000)
    with SummaryWriter(tmp_path) as writer:
        for array in (tf.zeros(500), tf.zeros(500, tf.bfloat16), jnp.zeros(1000, jnp.int16)):
            with pytest.raises(tbwriter.Error, match="has 2000 bytes"):
                writer.add_tensor("t", array)
