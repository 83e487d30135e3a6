"""The examples of scaling out, each in its own process, as they change its limits."""

import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parent.parent / "examples"


def run(example, folder, *arguments):
    """Return the "name: value" lines that an example prints."""
    command = [sys.executable, EXAMPLES / example, *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return dict(line.split(": ", 1) for line in done.stdout.splitlines())


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap needs Linux")
def test_training_from_a_file_far_larger_than_the_memory_cap(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # each thread's buffer would raise the cap
    report = run("out_of_core.py", tmp_path, "1024")
    assert report["file"] == "1024 MiB"
    assert int(report["cap"].removesuffix(" MiB")) < 512
    assert report["copy"] == "does not fit"
    assert float(report["validation accuracy"]) > 0.95
    assert float(report["accuracy on all rows"]) > 0.95


def test_a_search_on_a_dask_cluster_equals_the_local_one(tmp_path):
    pytest.importorskip("distributed")
    report = run("dask_search.py", tmp_path)
    assert report["same scores"] == "True"
    assert report["worker processes"] == "2"
    assert report["most threads in a fit"] == "1"


def test_training_on_a_dask_cluster_from_files_sorted_by_label(tmp_path):
    pytest.importorskip("distributed")
    report = run("dask_training.py", tmp_path)
    assert float(report["training accuracy"]) > 0.93
    assert float(report["test accuracy"]) > 0.93
