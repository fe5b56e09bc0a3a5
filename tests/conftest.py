import pytest
from threadpoolctl import threadpool_limits


@pytest.fixture(autouse=True, scope="session")
def limit_blas_threads():
    """Use one BLAS thread, because the tests already run in parallel."""
    with threadpool_limits(1):
        yield
