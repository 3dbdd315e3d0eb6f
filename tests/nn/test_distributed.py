import pytest
import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

from tests.nn.catalog import LAYERS, Inputs, Stack
from tests.nn.support import assert_near, make_manifold

NAMES = [name for name in LAYERS if name != "batch norm"]  # whose statistics are each process's own


def train(wrap, shares):
    torch.manual_seed(0)
    model, batches = Stack(NAMES, make_manifold("lorentz")), [Inputs.draw(), Inputs.draw()]
    wrapped, optimizer = wrap(model), torch.optim.SGD(model.parameters(), lr=0.5)
    for _ in range(2):
        optimizer.zero_grad()
        torch.stack([wrapped(batches[k]).sin().mean() for k in shares]).mean().backward()
        optimizer.step()
    return model.state_dict()


def work(rank, folder):
    dist.init_process_group("gloo", (folder / "store").as_uri(), rank=rank, world_size=2)
    torch.save(train(DistributedDataParallel, [rank]), folder / f"{rank}.pt")
    dist.destroy_process_group()


@pytest.mark.cpu_only
def test_two_processes_equal_one(tmp_path):
    torch.multiprocessing.spawn(work, (tmp_path,), nprocs=2)
    results = [torch.load(tmp_path / f"{rank}.pt") for rank in range(2)]
    for key, expected in train(lambda model: model, [0, 1]).items():
        assert torch.equal(results[0][key], results[1][key])
        assert_near(results[0][key], expected, 1e-5, key)
