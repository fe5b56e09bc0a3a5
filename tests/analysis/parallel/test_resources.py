import os
from types import SimpleNamespace

import psutil
import pytest

from gpoutlier.analysis.parallel.resources import count_available_cores, get_available_memory

HOST_CORES = 64
HOST_BYTES = 10**12
V1_MEMBERSHIP = "5:memory:/docker/abc\n4:cpu,cpuacct:/docker/abc\n1:name=systemd:/\n"
V1_UNLIMITED_BYTES = "9223372036854771712"


@pytest.fixture
def create_root(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "process_cpu_count", lambda: HOST_CORES)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=HOST_BYTES))

    def create_root(membership, cgroup_files):
        files = {f"sys/fs/cgroup/{name}": text for name, text in cgroup_files.items()}
        if membership:
            files["proc/self/cgroup"] = membership
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return tmp_path

    return create_root


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        (None, {}, HOST_CORES),
        ("0::/\n", {"cpu.max": "max 100000\n"}, HOST_CORES),
        ("0::/\n", {"cpu.max": "150000 100000\n"}, 2),
        ("0::/\n", {"cpu.max": "10000 100000\n"}, 1),
        ("0::/\n", {"cpu.max": "12800000 100000\n"}, HOST_CORES),
        ("0::/job/step\n", {"job/cpu.max": "300 100", "job/step/cpu.max": "max 100"}, 3),
        (V1_MEMBERSHIP, {"cpu/cpu.cfs_quota_us": "400\n", "cpu/cpu.cfs_period_us": "100\n"}, 4),
        (V1_MEMBERSHIP, {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "1"}, HOST_CORES),
    ],
)
def test_core_count_respects_cgroup_quota(create_root, membership, files, expected):
    assert count_available_cores(create_root(membership, files)) == expected


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        (None, {}, HOST_BYTES),
        ("0::/\n", {"memory.max": "max\n", "memory.current": "600\n"}, HOST_BYTES),
        ("0::/\n", {"memory.max": "1000\n", "memory.current": "1200\n"}, 0),
        ("0::/job/step\n", {"job/memory.max": "1000", "job/step/memory.max": "5000"}, 1000),
        (
            "0::/\n",
            {
                "memory.max": "1000\n",
                "memory.current": "600\n",
                "memory.stat": "anon 300\nactive_file 100\ninactive_file 200\n",
            },
            700,
        ),
        (V1_MEMBERSHIP, {"memory/memory.limit_in_bytes": V1_UNLIMITED_BYTES}, HOST_BYTES),
        (
            V1_MEMBERSHIP,
            {
                "memory/memory.limit_in_bytes": "1000\n",
                "memory/memory.usage_in_bytes": "600\n",
                "memory/memory.stat": "inactive_file 50\ntotal_inactive_file 200\n",
            },
            600,
        ),
    ],
)
def test_available_memory_respects_cgroup_limit(create_root, membership, files, expected):
    assert get_available_memory(create_root(membership, files)) == expected
