"""`--scheduler`, on a real scheduler and two worker processes on loopback."""

import json
import logging
import os
import socket
import subprocess
import time
from pathlib import Path

import dask
import distributed
import numpy as np
import pytest
from zarr_samples import write_ome_zarr

from pksvd_cli.batch.execution import cluster as cluster_module
from pksvd_cli.batch.execution.cluster import run_on_cluster
from pksvd_cli.batch.inputs.sources import Source
from pksvd_cli.batch.jobs.job import Outcome
from pksvd_cli.denoising import applying
from pksvd_cli.files import images
from pksvd_cli.reports.records import Record

FAST = "--sigma 20 --preset fast"


@pytest.fixture
def cluster(start, wait_until, tmp_path_factory):
    # The cluster's processes stand in another folder than the command.
    home = tmp_path_factory.mktemp("cluster")
    options = {"module": "dask", "cwd": home, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    local = "--host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0"
    scheduler = start(f"scheduler {local} --port 0 --scheduler-file at.json", **options)
    wait_until(lambda: (home / "at.json").exists() and (home / "at.json").read_text().endswith("}"))
    address = json.loads((home / "at.json").read_text())["address"]
    workers = [start(f"worker {address} {local} --nthreads 1 --no-nanny", **options) for _ in range(2)]
    with distributed.Client(address) as client:
        client.wait_for_workers(2)
    return address, scheduler, workers


def test_a_cluster_gives_the_same_bytes_though_a_worker_is_killed(pksvd, start, cluster, image, files):
    address, _, workers = cluster
    for seed in range(16):
        image(f"in/{seed:02}.png", shape=(96, 96), seed=seed)
    Path("in/zz.png").write_bytes(Path("in/00.png").read_bytes()[:200])
    pksvd(f"denoise in {FAST} -o here", code=1)

    process = start(f"denoise in {FAST} -o there --scheduler {address} --json --report r.html")
    assert json.loads(process.stdout.readline())["output"] == "there/00.png"
    workers[0].kill()
    errors = process.communicate()[1].decode().splitlines()
    assert process.returncode == 1
    assert len(errors) == 1
    assert "in/zz.png" in errors[0]
    assert files("there") == files("here")
    assert address not in Path("r.html").read_text(encoding="utf-8")


class Fatal:
    """A job that ends the worker that runs it."""

    source = Source(Path("fatal"))
    shareable = False
    targets = ()

    def run(self, threads, progress):
        time.sleep(0.5)
        os._exit(9)


class Harmless(Fatal):
    """A job whose record tells how many threads it was given."""

    def run(self, threads, progress):
        return Outcome(Record(f"{threads} thread(s)"))


@pytest.mark.slow
def test_only_the_job_that_kills_workers_is_blamed_and_workers_share_the_cores():
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        distributed.LocalCluster(n_workers=2, **local) as own,
    ):
        try:
            jobs = dict(enumerate([Fatal(), Fatal(), Harmless(), Harmless(), Harmless(), Harmless()]))
            outcomes = dict(run_on_cluster(jobs, own.scheduler_address, None, print))
            assert [outcomes[number].exit_code for number in range(6)] == [1, 1, 0, 0, 0, 0]
            own.wait_for_workers(2)
            ((_, lone_outcome),) = run_on_cluster({0: Harmless()}, own.scheduler_address, None, print)
        finally:
            logging.disable(logging.NOTSET)
    threads = int(lone_outcome.record.input.split()[0])
    assert threads <= max(1, os.cpu_count() // 2)


def test_a_scheduler_that_does_not_answer(start, image, files):
    image("a.png")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        line = f"denoise a.png --scheduler 127.0.0.1:{unused.getsockname()[1]}"
        process = start(line, env={"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "0.2s"})
        errors = process.communicate()[1].decode().splitlines()
    assert process.returncode == 1
    assert len(errors) == 1
    assert "cannot reach" in errors[0]
    assert set(files()) == {"a.png"}


def test_one_array_is_shared_by_chunks_though_a_worker_is_killed(pksvd, cluster, files, monkeypatch, small_blocks):
    address, _, workers = cluster
    monkeypatch.setattr(images, "LARGEST_LOADED_BYTES", 0)
    write_ome_zarr("a.zarr", np.random.default_rng(0).integers(100, 170, (1, 2, 36, 80, 96), np.uint16), "0.5")
    pksvd(f"denoise a.zarr {FAST} -o here.zarr")
    results = cluster_module._result

    def killing(future):
        workers[0].kill()
        return results(future)

    monkeypatch.setattr(cluster_module, "_result", killing)
    monkeypatch.setattr(applying, "_denoise_region", None)
    try:
        pksvd(f"denoise a.zarr {FAST} -o there.zarr --scheduler {address}")
    finally:
        logging.disable(logging.NOTSET)
    assert workers[0].poll()
    assert files("there.zarr") == files("here.zarr")
