import os

import pytest

from lodtrain import backends
from lodtrain.backends import cgroups
from lodtrain.backends.cores import usable_cores
from lodtrain.model.build.memory import usable_bytes

V1 = "5:cpuset:/other\n4:memory:/slurm/job/task\n3:cpu,cpuacct:/slurm/job/task\n0::/\n"
V2 = "0::/user.slice/a:b.scope/task\n"


def v1_quota(group, microseconds):
    return {
        f"cpu/{group}/cpu.cfs_quota_us": f"{microseconds}\n",
        f"cpu/{group}/cpu.cfs_period_us": "100000\n",
    }


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Eight cores, and a function that lays out the kernel's files."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)), raising=False)
    monkeypatch.setattr(cgroups, "_MOUNTS", tmp_path)
    monkeypatch.setattr(cgroups, "_PROCESS", tmp_path)

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    return write


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 8),
        ({"cpu.max": "max 100000\n"}, 8),
        ({"cpu.max": "350000 100000\n"}, 3),
        ({"cpu.max": "50000 100000\n"}, 1),
        ({"cpu.max": "6400000 100000\n"}, 8),
        (v1_quota(".", 200000), 2),
        (v1_quota(".", -1), 8),
        ({"cgroup": V2, "user.slice/a:b.scope/task/cpu.max": "300000 100000\n"}, 3),
        ({"cgroup": V2, "user.slice/cpu.max": "2000 1000\n", "user.slice/a:b.scope/cpu.max": "600 100\n"}, 2),
        ({"cgroup": V2, "user.slice/other.scope/cpu.max": "100000 100000\n"}, 8),
        ({"cgroup": V1} | v1_quota("slurm/job", 400000) | v1_quota("slurm/job/task", -1), 4),
        ({"cgroup": V1} | v1_quota("other", 100000), 8),
    ],
)
def test_usable_cores_follow_the_affinity_and_the_least_quota_of_the_ancestors(machine, files, cores):
    machine(files)
    assert usable_cores() == cores


def test_a_mount_may_show_only_the_containers_branch(machine, tmp_path):
    (tmp_path / "cpu").symlink_to("cpu,cpuacct")
    (tmp_path / "cpu,cpuacct").mkdir()
    mount = f"37 36 0:33 /slurm {tmp_path}/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"
    machine({"cgroup": V1, "mountinfo": mount} | v1_quota(".", 600000) | v1_quota("job", 300000))
    assert usable_cores() == 3


@pytest.mark.parametrize(
    "files",
    [
        {"cgroup": V2, "user.slice/memory.max": "4096\n", "user.slice/a:b.scope/task/memory.max": "max\n"},
        {
            "cgroup": V1,
            "memory/memory.limit_in_bytes": "9223372036854771712\n",
            "memory/slurm/job/memory.limit_in_bytes": "4096\n",
            "memory/slurm/job/task/memory.limit_in_bytes": "8192\n",
        },
    ],
)
def test_usable_memory_is_the_least_limit_of_the_ancestors(machine, files):
    machine(files)
    assert usable_bytes.__wrapped__() == 4096


@pytest.mark.parametrize(
    ("value", "threads", "is_wrong"),
    [
        *[(value, 3, False) for value in ("3", " 3\t", "3,2,1", "03 , 2")],
        ("", 8, False),
        *[(value, 8, True) for value in ("0", "-1", "2.5", "many")],
    ],
)
def test_omp_num_threads_sets_the_default(machine, monkeypatch, caplog, value, threads, is_wrong):
    monkeypatch.setenv("OMP_NUM_THREADS", value)
    assert backends.select("cpu").threads == backends.select("cpu").threads == threads
    assert caplog.text.count("OMP_NUM_THREADS: ignored") == is_wrong
    assert backends.select("cpu", 1).threads == 1
