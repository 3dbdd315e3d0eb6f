"""What only a GPU can show."""

import pytest
import torch

from lorentzgnn_hypervd import HyperVD, mil_loss
from tests.hypervd.helpers import packed
from tests.nn.catalog import LAYERS, Inputs, make_layer
from tests.nn.support import make_manifold
from tests.nn.test_torch import assert_same_step, step

pytestmark = pytest.mark.gpu_only

each_layer = pytest.mark.parametrize("name", LAYERS)


def captured(function):
    """A CUDA graph of ``function``, warmed up as torch asks, and the results that it refills."""
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        function(), function()
    torch.cuda.current_stream().wait_stream(stream)
    with torch.cuda.graph(graph, stream=stream):
        return graph, function()


@each_layer
@pytest.mark.backends("triton")
def test_a_replay_follows_new_points_and_new_edges(name, backend):
    layer, inputs = make_layer(name, make_manifold("lorentz")), Inputs.draw()
    graph, results = captured(lambda: step(layer, inputs))
    for _ in range(2):
        inputs.v.normal_(std=0.5)
        inputs.edges.copy_(inputs.edges.roll(1))
        graph.replay()
        assert_same_step(results, step(layer, Inputs(*(x.clone() for x in inputs))))


@pytest.mark.backends("triton")
def test_a_hypervd_step_can_be_captured(backend, device, launches):
    model, labels = HyperVD(visual_dim=12, audio_dim=4).eval(), torch.ones(2)
    visual, audio, ptr = (x.to(device) for x in packed([30, 50], 12, 4))

    def gradients():
        loss = mil_loss(model(visual, audio, ptr), ptr, labels)
        return torch.autograd.grad(loss, list(model.parameters()))

    graph, results = captured(gradients)
    visual.mul_(0.5)
    graph.replay()
    assert_same_step(results, gradients())


@each_layer
def test_a_second_step_never_waits_for_the_device(name, backend):
    layer, inputs = make_layer(name, make_manifold("lorentz")), Inputs.draw()
    expected = step(layer, inputs)
    torch.cuda.set_sync_debug_mode("error")
    try:
        found = step(layer, inputs)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert_same_step(found, expected)
