"""Lightning's launcher, multi-host JAX and MPI, with two real processes on the loopback address."""

import os
import subprocess
from pathlib import Path

import torch

from tbwriter import SummaryWriter, logger, read_runs, read_tb
from tests.heavy.test_clusters import free_port
from tests.support.processes import command, run

LOG = """
    def log():
        tbwriter.SummaryWriter(DIR + "/each", ranks="each").add_scalar("pid", os.getpid())
        logger.configure(DIR + "/text", ["log"])
    from tbwriter import logger
"""


def check_two_ranks(directory):
    pids = {name: run["pid"].value.tolist() for name, run in read_runs(directory / "each").items()}
    assert list(pids) == ["rank0", "rank1"] and pids["rank0"] != pids["rank1"]
    assert sorted(os.listdir(directory / "text")) == ["log-rank001.txt", "log.txt"]


def test_lightnings_launcher(tmp_path, monkeypatch):
    monkeypatch.setenv("MASTER_PORT", str(free_port()))
    script = """
    log()
    from lightning.fabric import Fabric
    from lightning.fabric.plugins.environments import LightningEnvironment
    fabric = Fabric(accelerator="cpu", strategy="ddp", devices=2, plugins=LightningEnvironment())
    fabric.strategy.launcher.launch(lambda: None)  # and no process group
    for child in fabric.strategy.launcher.procs:
        child.wait()
    """
    run(LOG + script, tmp_path)
    check_two_ranks(tmp_path)


def test_multi_host_jax(tmp_path):
    script = """
    import jax
    jax.config.update("jax_cpu_collectives_implementation", None)
    tbwriter.SummaryWriter(DIR + "/early", ranks="zero").close()  # which must not start JAX
    jax.distributed.initialize(
        sys.argv[2], 2, int(sys.argv[3]), cluster_detection_method="deactivate",
        coordinator_bind_address=sys.argv[2],
    )
    log()
    """
    start = [*command(LOG + script, tmp_path), f"127.0.0.1:{free_port()}"]
    environment = os.environ | {"JAX_PLATFORMS": "cpu"}
    with subprocess.Popen([*start, "1"], env=environment) as second:
        subprocess.run([*start, "0"], env=environment, check=True, timeout=120)
    assert second.returncode == 0
    check_two_ranks(tmp_path)


def test_the_logger_averages_over_a_communicator(tmp_path, monkeypatch):
    for library in Path("/usr/lib").glob("*/libmpich.so.12"):  # Debian's name for it
        (tmp_path / "libmpi.so.12").symlink_to(library)
        monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path), prepend=os.pathsep)
    script = """
        from mpi4py import MPI
        from tbwriter import logger
        rank = MPI.COMM_WORLD.rank
        logger.configure(DIR, ["json"], MPI.COMM_WORLD)
        for value in [[1], [2, 6]][rank]:
            logger.logkv_mean("loss", value)
        logger.logkvs({"steps": 8, "env": "Ant", f"only{rank}": 5, "array": [rank, 2]})
        logger.dumpkvs()
        logger.set_comm(None)
        logger.logkv("own", rank)
        logger.dumpkvs()
    """
    subprocess.run(["mpiexec", "-n", "2", *command(script, tmp_path)], check=True, timeout=120)
    assert (tmp_path / "progress.json").read_text().splitlines() == [
        '{"loss": 3.0, "steps": 8, "env": "Ant", "only0": 5, "array": [0.5, 2.0], "only1": 5}',
        '{"own": 0}',
    ]
    assert (tmp_path / "progress-rank001.json").read_text() == '{"own": 1}\n'


def test_tensors_in_means_and_among_hyperparameters(tmp_path):
    with logger.scoped_configure(tmp_path, []):
        logger.logkv_mean("x", torch.ones(2, requires_grad=True))
        logger.logkv_mean("x", torch.zeros(2, dtype=torch.bfloat16))
        assert logger.dumpkvs()["x"].tolist() == [0.5, 0.5]
    with SummaryWriter(tmp_path) as writer:
        writer.add_hparams({"meta": torch.empty(2, device="meta"), "big": torch.ones(50, 50).int()})
    assert read_tb(tmp_path).hparams == {
        "meta": "array(shape=(2,), dtype=float32)",
        "big": "array(shape=(50, 50), dtype=int32)",
    }
