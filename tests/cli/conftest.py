import json
import shlex
import shutil

import pytest
from support.loans import FAST_FIT_FLAGS, make_loans

from bagboost.cli.app import run_command


@pytest.fixture
def run_cli(capsys, tmp_path, monkeypatch):
    """Return a function that runs a command line in a temporary directory and asserts its exit code.

    It returns standard output, parsed if the line has --json, or standard error after a failure.
    """
    monkeypatch.chdir(tmp_path)

    def run_command_line(command_line, exit_code=0):
        arguments = shlex.split(command_line)
        capsys.readouterr()
        actual_exit_code = run_command(arguments)
        captured = capsys.readouterr()
        assert actual_exit_code == exit_code, captured.err
        if exit_code:
            return captured.err
        return json.loads(captured.out) if "--json" in arguments else captured.out

    return run_command_line


@pytest.fixture(scope="session")
def loan_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("loans")
    make_loans().write_csv(directory / "loans.csv")
    paths = [str(directory / "loans.csv"), "-o", str(directory / "loans.bagboost")]
    assert run_command(["fit", *paths, "-t", "status", "--id", "customer", *FAST_FIT_FLAGS.split()]) == 0
    return directory


@pytest.fixture
def loan_files(loan_directory, tmp_path):
    """Put loans.csv, and loans.bagboost that was fitted on it, in the directory of `run_cli`."""
    shutil.copytree(loan_directory, tmp_path, dirs_exist_ok=True)
