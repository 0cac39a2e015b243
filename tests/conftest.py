import pytest
from hypothesis import HealthCheck, settings

import autograd_lite as ag

settings.register_profile(
    "quick", max_examples=20, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("thorough", settings.get_profile("quick"), max_examples=300)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def seeded():
    ag.manual_seed(0)
