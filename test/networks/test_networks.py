"""Every architecture in the registry, and the papers' blocks against their equations."""

import itertools
import math

import numpy as np
import onnx
import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode
from torchvision.ops import deform_conv2d

from defect_perception.errors import SettingError
from defect_perception.inference.onnx_runtime import OnnxRuntimeBackend
from defect_perception.inference.tensorrt.builder import build_engine
from defect_perception.networks.depth_fusion.apff import GlobalFusion
from defect_perception.networks.depth_fusion.coordinate_attention import CoordinateAttention
from defect_perception.networks.depth_fusion.deformable import DeformableConv
from defect_perception.networks.distilled_yolo.spsa import SpatialPixelAttention
from defect_perception.networks.predictions import Targets
from defect_perception.networks.registry import ARCHITECTURES, build_network
from defect_perception.networks.small_target.cooccurrence import normalised_cooccurrence
from defect_perception.training.detection_task import whole_loss
from defect_perception.training.export.graph import Deployed, Signature, export_graph
from defect_perception.training.recipe import Recipe
from defect_perception.training.weights import Branch, Weights

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


TARGETS = Targets(
    torch.tensor([[[10.0, 12, 40, 50]]] * 2), torch.tensor([[0], [1]]), torch.ones(2, 3).bool()
)


def inputs_for(network, batch=2):
    inputs = {"image": torch.randint(0, 256, (batch, 64, 96, 3), dtype=torch.uint8)}
    return inputs | ({"depth": torch.rand(batch, 64, 96)} if network.takes_depth else {})


def awakened(network):
    """With norms that fit its input, and outputs that vary, as after training."""
    for module in network.modules():
        module.momentum = 1.0
    with torch.no_grad():
        network.train()(*inputs_for(network, 8).values())
    return network.eval()


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_each_architecture_learns_with_all_its_weights(architecture):
    network = build_network(architecture, 3)
    inputs, recipe = inputs_for(network).values(), Recipe.model_construct()
    optimizer, losses = torch.optim.Adam(network.parameters(), 1e-3), []
    for _ in range(20):
        predictions = network(*inputs, truth=TARGETS)
        loss = whole_loss(recipe, predictions, TARGETS, network.box_loss)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    assert predictions.logits.shape == (2, len(predictions.cells), 3)
    assert losses[-1] < 0.8 * losses[0]
    assert all(p.grad is not None for p in network.parameters())  # torchrun insists on it.


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_each_architecture_exports_a_graph_that_agrees_and_builds(architecture):
    network = awakened(build_network(architecture, 3))
    inputs = inputs_for(network, 1)
    graph = export_graph(Deployed(network), Signature(inputs, ("boxes", "scores", "labels")))
    stored = onnx.load_from_string(graph).graph
    nodes, constants = stored.node, {tensor.name for tensor in stored.initializer}
    assert all(node.input[1] in constants for node in nodes if node.op_type == "Conv")
    assert not {"DFT", "GridSample", "DeformConv"} & {node.op_type for node in nodes}
    assert not any(node.domain for node in nodes)  # That would need a plugin.
    backend = OnnxRuntimeBackend(graph)
    for name, tensor in inputs.items():
        backend.inputs[name][...] = tensor.numpy()
    with torch.no_grad():
        boxes, scores, _ = Deployed(network)(*inputs.values())
    ours = backend.run()
    assert ours["scores"] == pytest.approx(scores.numpy(), rel=0.03)
    assert np.abs(ours["boxes"][0] - boxes[0, 0].numpy()).max(axis=1).min() < 1
    assert build_engine(pytest.importorskip("tensorrt_rtx_bindings"), graph, True)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_each_architecture_takes_new_labels_and_keeps_the_old_exactly(architecture):
    old, new = awakened(build_network(architecture, 3)), build_network(architecture, 2).eval()
    first = Branch(["a", "b", "c"], old.state_dict())
    Weights(architecture, {}, [first], "").copy_into(new, ["new", "b"])
    both = Weights(architecture, {}, [first, Branch(["new", "b"], new.state_dict())], "")
    inputs = inputs_for(old).values()
    with torch.no_grad():
        before, copied, after = (each(*inputs).logits for each in (old, new, both.network()))
        old_cells = old(*inputs, truth=TARGETS).logits
        new_cells = new(*inputs, truth=TARGETS._replace(known=TARGETS.known[:, :2])).logits
    assert torch.allclose(new_cells[..., 1], old_cells[..., 1], atol=0.05)
    assert both.labels == ["a", "b", "c", "new"]
    kept, added = after.chunk(2, dim=1)
    assert torch.equal(kept[..., :3], before)
    assert torch.equal(added[..., [3, 1]], copied)
    assert kept[..., 3].max() < -20 and added[..., [0, 2]].max() < -20
    assert both.still_needed_beside(["a", "b", "c"]) == both.branches[1:]


def test_an_unknown_switch_lists_the_known_ones():
    with pytest.raises(SettingError, match="no option spas; it has spsa"):
        build_network("dense-yolo", 1, spas=False)


@torch.no_grad()
def test_spsa_is_equation_9():
    attention, x = SpatialPixelAttention(4, heads=2), torch.randn(1, 4, 3, 3)
    query, key, value = attention.project(x)[0].chunk(3)
    for head in (slice(0, 2), slice(2, 4)):
        around = list(enumerate(itertools.product(range(3), repeat=2)))
        q = query[head, 1, 1]
        logits = [q @ key[head, a, b] + q @ attention.offsets[n, head] for n, (a, b) in around]
        weights = torch.stack(logits).softmax(0)
        wanted = sum(weights[n] * value[head, a, b] for n, (a, b) in around)
        assert torch.allclose(attention(x)[0, head, 1, 1], wanted, atol=1e-6)


def test_cooccurrence_is_normalised_by_the_sums_of_its_rows():
    # R is [[3, 1], [1, 1]], so D is 4 and 2.
    present = torch.tensor([[True, True], [True, False], [True, False]])
    across = 1 / math.sqrt(8)
    wanted = torch.tensor([[3 / 4, across], [across, 1 / 2]])
    assert torch.allclose(normalised_cooccurrence(present), wanted)
    network = build_network("small-target", 2)
    network.study_labels(present)
    assert torch.allclose(network.state_dict()["context.cooccurrence"], wanted)


def test_the_gathered_deformable_convolution_is_torchvisions():
    ours = DeformableConv(4, 6, groups=2)
    x, offsets = torch.randn(2, 4, 5, 7), 3 * torch.randn(2, 18, 5, 7)
    theirs = deform_conv2d(x, offsets, ours.mix.weight.view(6, 2, 3, 3), padding=1)
    assert torch.allclose(ours(x, offsets), theirs, atol=1e-5)


@torch.no_grad()
def test_coordinate_attention_gates_by_a_rows_factor_times_a_columns():
    x = torch.rand(1, 8, 4, 6) + 1
    gates = (CoordinateAttention(8).eval()(x) / x)[0].double()
    assert torch.allclose(gates * gates[:, :1, :1], gates[:, :, :1] * gates[:, :1], atol=1e-6)
    assert gates.std(dim=1).sum() > 0 and gates.std(dim=2).sum() > 0


@torch.no_grad()
def test_fusion_feeds_back_only_a_discrepancy():
    fuse, x = GlobalFusion(8).eval(), torch.randn(1, 8, 6, 6)
    assert torch.equal(fuse(x, x), x) and not torch.equal(fuse(2 * x, x), x)


@pytest.mark.parametrize(
    ("switches", "millions", "gflops"),
    [
        ({"depth": False, "coordinate_attention": False}, 11.2, 28.6),
        ({"apff": False, "coordinate_attention": False}, 16.7, 41.8),
        ({}, 18.9, 48.6),
    ],
)
def test_depth_yolo_has_the_papers_size(switches, millions, gflops):
    with torch.device("meta"), FlopCounterMode(display=False) as counter:
        network = build_network("depth-yolo", 5, scale="s", **switches).eval()
        network(torch.zeros(1, 640, 640, 3), torch.zeros(1, 640, 640))
    assert sum(p.numel() for p in network.parameters()) == pytest.approx(1e6 * millions, rel=0.05)
    assert counter.get_total_flops() == pytest.approx(1e9 * gflops, rel=0.05)


@torch.no_grad()
def test_depth_yolo_heeds_its_depth():
    network = awakened(build_network("depth-yolo", 2))
    image, depth = inputs_for(network).values()
    assert not torch.allclose(network(image, depth).logits, network(image, 1 - depth).logits)
