import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def find_data_dir():
    """The folder of public data sets that KNNFAST_DATA names."""
    folder = os.environ.get("KNNFAST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("KNNFAST_DATA does not name a folder of the public data sets")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def data_dir():
    return find_data_dir()
