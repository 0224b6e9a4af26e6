from types import SimpleNamespace

import psutil
import pytest

import pcgraph
from pcgraph.system import memory

GB = 10**9
V2 = {"proc/self/cgroup": "0::/job/step\n", "sys/fs/cgroup/job/step/memory.max": "max\n"}
V1 = {"proc/self/cgroup": "5:cpu:/docker/a\n4:hugetlb,memory:/docker/a\n0::/\n"}


def limited(folder, limit, usage, cache):
    return {
        f"{folder}/{limit}": f"{2 * GB}\n",
        f"{folder}/{usage}": f"{GB}\n",
        f"{folder}/memory.stat": f"anon 5\n{cache} {GB // 4}\n",
    }


IN_A_JOB = V2 | limited("sys/fs/cgroup/job", "memory.max", "memory.current", "inactive_file")
IN_DOCKER = V1 | limited(
    "sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"
)


@pytest.fixture
def system(tmp_path, monkeypatch):
    machine = SimpleNamespace(total=64 * GB, available=50 * GB)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: machine)
    monkeypatch.setattr(memory, "_ROOT", tmp_path)

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    return write


@pytest.mark.parametrize(
    ("files", "total", "free"),
    [
        ({}, 64, 50),
        (V2, 64, 50),
        (V1 | {"sys/fs/cgroup/memory/memory.limit_in_bytes": str(2**63 - 4096)}, 64, 50),
        (IN_A_JOB, 2, 1.25),
        (IN_DOCKER, 2, 1.25),
    ],
    ids=["no cgroups", "v2 without a limit", "v1 without a limit", "v2", "v1"],
)
def test_the_tightest_limit_counts(system, files, total, free):
    system(files)
    assert memory.usable_memory() == (total * GB, free * GB)


def test_a_network_too_large_for_the_container_is_refused(system):
    system(IN_A_JOB)
    with pytest.raises(pcgraph.UsageError, match=r"container has 2\.0 GB"):
        pcgraph.Network(pcgraph.parse("sensory x[12000], y[12000]\nx -> y"))
