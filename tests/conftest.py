import os

import pytest
from hypothesis import HealthCheck, settings

import sporeling as ms

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_kernel_cache(tmp_path_factory):
    """No test reads or fills the user's cache."""
    os.environ["SPORELING_CACHE_DIR"] = str(tmp_path_factory.mktemp("kernels"))


@pytest.fixture(autouse=True)
def default_mode():
    """A test that leaves GRAPH_MODE on does not change the next one."""
    yield
    ms.set_context(mode=ms.PYNATIVE_MODE)


@pytest.fixture(params=[ms.PYNATIVE_MODE, ms.GRAPH_MODE], ids=["pynative", "graph"])
def mode(request):
    """Runs the test once in each mode."""
    ms.set_context(mode=request.param)
    return request.param
