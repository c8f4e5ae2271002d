import pytest

from support.triage import Store


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path)
