from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from autograd_lite import nn
from autograd_lite.speed.threads import in_parallel


@pytest.mark.parametrize("threads", [1, 2, 3])
def test_work_is_shared_as_blas_is_set_and_the_setting_is_kept(threads):
    with threadpool_limits(threads, "blas"):
        before = threadpool_info()
        shares = in_parallel(range, 10, microseconds=1e6)
        with pytest.raises(ZeroDivisionError):
            in_parallel(lambda start, stop: 1 / (10 - stop), 10, microseconds=1e6)
        assert threadpool_info() == before
    assert [i for share in shares for i in share] == list(range(10))
    assert len(shares) <= threads


def test_users_threads_can_run_layers_at_once():
    model = nn.Sequential(nn.Conv2d(3, 16, 3), nn.ReLU(), nn.MaxPool2d(2))
    batches = np.random.default_rng(0).normal(size=(8, 32, 3, 24, 24))
    with ThreadPoolExecutor(4) as pool:
        for out, x in zip(pool.map(model, batches), batches):
            np.testing.assert_allclose(out.data, model(x).data, atol=1e-6)
