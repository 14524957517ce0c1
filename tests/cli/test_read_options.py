import polars as pl
import pytest
from support.loans import FAST_FIT_FLAGS, make_loans

import bagboost
from bagboost.io.formats import csv as csv_format


@pytest.mark.slow
@pytest.mark.parametrize("target", ["status", "income"])
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_skip_empty_equals_deleting_rows(run_cli, monkeypatch, target, suffix):
    monkeypatch.setattr(csv_format, "BLOCK_CHARACTERS", 3000)
    is_missing = (pl.int_range(400) < 120) | (pl.int_range(400) % 7 == 0)  # entire blocks, and single rows
    write_file = getattr(pl.DataFrame, f"write_{suffix}")
    write_file(make_loans().filter(~is_missing), "complete")
    write_file(make_loans().with_columns(pl.when(~is_missing).then(target).alias(target)), "incomplete")
    fit_command = f"fit -t {target} --id customer {FAST_FIT_FLAGS}"
    skip_flag = f"--skip-empty {target.upper()}"
    assert f"--skip-empty {target!r}" in run_cli(f"{fit_command} incomplete", exit_code=1)
    run_cli(f"{fit_command} complete -o m")
    expected = run_cli("predict m complete")
    for stream_flag in ("--stream", "--no-stream"):
        run_cli(f"{fit_command} incomplete {skip_flag} {stream_flag} -o m")
        assert run_cli(f"predict m incomplete {skip_flag}") == expected
    assert run_cli(f"evaluate m incomplete {skip_flag}") == run_cli("evaluate m complete")
    assert bagboost.read_table("incomplete", skip_empty=target).equals(bagboost.read_table("complete"))
