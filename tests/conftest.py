import uuid
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("quick")

TORCH_DIRECTORIES = {Path(__file__).parent / name for name in ("llm", "neural")}
DASK_DIRECTORY = Path(__file__).parent / "dask"  # its tests start a cluster


def pytest_itemcollected(item):
    if item.path.parent in TORCH_DIRECTORIES:
        item.add_marker(pytest.mark.requires_torch)
    if item.path.parent == DASK_DIRECTORY:
        item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True)
def isolate_state_directory(monkeypatch, tmp_path_factory):
    """Give each test its own history of federated fits, outside the user's home directory."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.getbasetemp() / "state" / uuid.uuid4().hex))
