import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference():
    """The folder of real scenes, frozen splits and format samples."""
    folder = os.environ.get("ELNAS_REFERENCE_DATA")
    if not folder:
        pytest.skip("ELNAS_REFERENCE_DATA is not set")
    return Path(folder)
