import pytest
import torch
from torch.nn import ReLU, Sequential

from lorentzgnn import Lorentz, Poincare, nn
from lorentzgnn.models import HyperGNN
from lorentzgnn.testing import assert_equivariant, assert_on_manifold, find_first_fault

M = Lorentz()
EDGES = torch.tensor([[0, 1, 2, 3], [1, 2, 3, 0]])


@pytest.mark.parametrize("m", [Lorentz(), Poincare()], ids=repr)
def test_assert_on_manifold_names_the_row(m):
    x = m.random_normal(4, 4)
    assert_on_manifold(x, m)
    for fault in (9.0, torch.nan):
        x[2, 0] = fault
        with pytest.raises(AssertionError, match=r"1 of 4 rows.*\[2\]"):
            assert_on_manifold(x, m)


def test_an_aggregation_is_equivariant_and_a_conv_is_not():
    x = M.random_normal(4, 4)
    assert_equivariant(nn.HyperAgg(M), M, x, EDGES)
    with pytest.raises(AssertionError, match="Not equivariant"):
        assert_equivariant(nn.HyperConv(3, 3, M), M, x, EDGES)


@pytest.mark.parametrize("conv", ["hyper", "attention", "tangent"])
def test_the_first_module_with_a_nan_is_named(conv):
    model, x = HyperGNN(3, 3, 3, 2, conv=conv), torch.randn(4, 3)
    assert find_first_fault(model, x, EDGES) is None
    next(p for p in model.convs[1].parameters() if p.dim() == 2).data[0, 0] = torch.nan
    fault = find_first_fault(model, x, EDGES)
    assert fault.name.startswith("convs.1.") and fault.problem == "the output is not finite"
    assert not any(module._forward_hooks for module in model.modules())


def test_a_plain_activation_between_layers_is_named():
    model = Sequential(nn.ToManifold(M), ReLU(), nn.HyperLinear(3, 3, M))
    assert str(find_first_fault(model, -torch.ones(4, 3))).startswith("1 (ReLU): 4 of 4 rows")


def test_a_layer_that_leaves_its_manifold_is_named():
    class Doubling(torch.nn.Module):
        manifold = M

        def forward(self, x):
            return 2 * x

    assert find_first_fault(Sequential(nn.ToManifold(M), Doubling()), torch.ones(1, 3)).name == "1"
