import pytest

from lorentzgnn import use_backend
from tests.nn.support import CONVS, MANIFOLDS, make_manifold


@pytest.fixture(params=MANIFOLDS)
def manifold(request):
    return make_manifold(request.param)


@pytest.fixture(params=CONVS)
def kind(request):
    return request.param


@pytest.fixture
def plain_torch():
    """For tests of formulas alone, which then compile no kernels."""
    with use_backend("torch"):
        yield
