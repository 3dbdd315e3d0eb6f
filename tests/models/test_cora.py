"""Training on a real graph, on each back end that has kernels."""

import copy
import shutil

import pytest
import torch
import torch.nn.functional as F
from torch_geometric.datasets import Planetoid

from lorentzgnn import use_backend
from lorentzgnn.models import HyperGNN


@pytest.fixture(scope="module")
def cora(shared, tmp_path_factory):
    root = tmp_path_factory.mktemp("graphs")
    (root / "Cora/raw").mkdir(parents=True)
    for file in (shared / "data/graphs/Cora/raw").iterdir():
        shutil.copyfile(file, root / "Cora/raw" / file.name)
    return Planetoid(root, "Cora")[0]


def losses(model, data):
    optimizer, found = torch.optim.Adam(model.parameters(), lr=0.01), []
    for _ in range(5):
        optimizer.zero_grad()
        logits = model(data.x, data.edge_index)
        loss = F.cross_entropy(logits[data.train_mask], data.y[data.train_mask])
        loss.backward()
        optimizer.step()
        found.append(loss.item())
    return found


@pytest.mark.backends("llvm", "triton")
@pytest.mark.interpreted_cases(1)
@pytest.mark.parametrize("conv", ["hyper", "sage", "attention"])
def test_five_steps_follow_the_losses_of_the_reference(conv, cora, backend, device):
    model, data = HyperGNN(1433, 8, 2, 7, conv=conv).to(device), cora.clone().to(device)
    exact = copy.deepcopy(model).double()
    found = losses(model, data)
    data.x = data.x.double()
    with use_backend("torch"):
        assert found == pytest.approx(losses(exact, data), rel=1e-4)
    assert found[-1] < 0.9 * found[0]
