import os
import resource
from types import SimpleNamespace

import psutil
import pytest

from streamsim.system import limits

V2 = "30 25 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
V1 = (
    "37 36 0:33 {top} /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"
    "39 36 0:35 {top} /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n"
    "40 36 0:36 {top} /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n"
)
V1_GROUPS = "4:memory:/job/step\n3:cpuset:/\n1:cpu,cpuacct:/job/step\n0::/\n"


@pytest.fixture
def found(tmp_path, monkeypatch):
    """Bytes and cores on a machine with 10,000 and 16, under these control groups."""
    monkeypatch.setattr(limits, "_ROOT", tmp_path)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=10_000))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16), raising=False)

    def found(groups, mounts, files):
        files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
        for name, text in (
            files | {"proc/self/cgroup": groups, "proc/self/mountinfo": mounts}
        ).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(str(text))
        return limits.available_bytes(), limits.core_count()

    return found


def test_no_control_groups(found):
    assert (limits.available_bytes(), limits.core_count()) == (10_000, 16)


def test_the_tightest_level_of_v2_counts_with_what_its_other_members_use(found):
    files = {
        "job/step/memory.max": 5000,
        "job/step/memory.current": 100,
        "job/step/cpu.max": "max 100000\n",
        "job/memory.max": 6000,
        "job/memory.high": "max\n",
        "job/memory.current": 5900,
        "job/memory.stat": "anon 3000\nactive_file 900\ninactive_file 2000\n",
        "job/cpu.max": "250000 100000\n",
        "other/memory.max": 1,
    }
    assert found("0::/job/step\n", V2, files) == (3000, 3)


def test_a_container_sees_its_v2_group_as_the_root(found):
    assert found("0::/\n", V2, {"memory.max": 700, "cpu.max": "10000 100000"}) == (700, 1)


@pytest.mark.parametrize(("top", "job"), [("/", "job/"), ("/job", "")])
def test_v1_on_a_host_and_in_a_container(found, top, job):
    files = {
        f"memory/{job}step/memory.limit_in_bytes": 9223372036854771712,
        f"memory/{job}memory.limit_in_bytes": 4000,
        f"memory/{job}memory.usage_in_bytes": 1500,
        f"memory/{job}memory.stat": "inactive_file 0\ntotal_inactive_file 500\n",
        f"cpu,cpuacct/{job}step/cpu.cfs_quota_us": -1,
        f"cpu,cpuacct/{job}step/cpu.cfs_period_us": 100000,
        f"cpu,cpuacct/{job}cpu.cfs_quota_us": 200000,
        f"cpu,cpuacct/{job}cpu.cfs_period_us": 50000,
    }
    assert found(V1_GROUPS, V1.format(top=top), files) == (3000, 4)


def test_a_limit_on_addresses(found, monkeypatch):
    monkeypatch.setattr(resource, "getrlimit", lambda _: (900, 900))
    monkeypatch.setattr(psutil.Process, "memory_info", lambda _: SimpleNamespace(vms=400))
    assert limits.available_bytes() == 500
