import gzip
import sys

import numpy as np
import polars as pl
import pytest

from bagboost.cli.support import memory_limits


@pytest.mark.parametrize("file_format", ["csv", "gzip", "parquet"])
def test_table_size_is_estimated_from_cell_count(file_format, tmp_path, monkeypatch):
    monkeypatch.setattr(memory_limits, "_SAMPLE_BYTES", 1 << 21)
    frame = pl.DataFrame(np.random.default_rng(0).integers(2, size=(60_000, 50)))
    path = tmp_path / "rows"
    if file_format == "gzip":
        path.write_bytes(gzip.compress(frame.write_csv().encode(), 1))
    else:
        getattr(frame, f"write_{file_format}")(path)
    assert (
        3 * path.stat().st_size
        < frame.estimated_size()
        == pytest.approx(memory_limits.estimate_table_bytes(path), rel=0.3)
    )


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no cgroups")
@pytest.mark.parametrize(
    ("line", "file"),
    [
        ("0::/jobs/7/step", "jobs/7/memory.max"),
        ("4:memory:/jobs/7/step", "memory/jobs/7/step/memory.limit_in_bytes"),
        ("4:memory:/seen/from/outside", "memory/memory.limit_in_bytes"),
    ],
)
def test_cgroup_limit_is_applied(line, file, tmp_path, monkeypatch):
    for name, text in {"cgroup": f"1:cpu:/\n{line}\n", "memory.max": "max\n", file: "12345\n"}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(memory_limits, "_PROCESS_CGROUP_FILE", tmp_path / "cgroup")
    monkeypatch.setattr(memory_limits, "_CGROUP_ROOT", tmp_path)
    assert memory_limits.get_memory_limit() == 12345
