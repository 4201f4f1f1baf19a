"""TinyDef-DETR against its paper's sizes, identities and equations."""

import math

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval
from torch.utils.flop_counter import FlopCounterMode

from defect_perception.networks.blocks.folding import folded
from defect_perception.networks.predictions import Answers, Queries, Targets
from defect_perception.networks.registry import build_network
from defect_perception.networks.tinydef_detr.deformable_attention import DeformableAttention
from defect_perception.networks.tinydef_detr.denoising import noisy_copies
from defect_perception.networks.tinydef_detr.dual_domain import (
    DepthwiseBranches,
    FrequencyAttention,
)
from defect_perception.networks.tinydef_detr.edge_conv import GAIN, EdgeConv
from defect_perception.networks.tinydef_detr.fusion import RepConv
from defect_perception.networks.tinydef_detr.scale import SCALES, STRIDES
from defect_perception.networks.tinydef_detr.space_to_depth import SpaceToDepth
from defect_perception.networks.tinydef_detr.wise_siou import FocalerWiseSiou
from defect_perception.training.losses.set_loss import match, set_loss

pytestmark = pytest.mark.slow

ALL_OFF = dict.fromkeys(("eeconv", "spd", "csdmam", "wise_siou"), False)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def shaken(module):
    for tensor in module.state_dict().values():
        if tensor.is_floating_point():
            tensor.add_(0.2 * torch.rand_like(tensor))
    return module.eval().requires_grad_(False)


@pytest.mark.parametrize(
    ("switches", "millions", "gflops"), [({}, 20.5, 65.3), (ALL_OFF, 19.8, 57.0)]
)
def test_it_has_the_papers_size(switches, millions, gflops):
    with torch.device("meta"), FlopCounterMode(display=False) as counter:
        network = folded(build_network("tinydef-detr", 9, scale="r18", **switches))
        assert network(torch.zeros(1, 640, 640, 3)).boxes.shape == (1, 300, 4)
    assert sum(p.numel() for p in network.parameters()) == pytest.approx(1e6 * millions, rel=0.05)
    assert counter.get_total_flops() == pytest.approx(1e9 * gflops, rel=0.05)


@pytest.mark.parametrize(("scale", "blocks"), [("r18", 8), ("mobile", 11)])
def test_each_block_of_the_backbone_has_one_eeconv(scale, blocks):
    with torch.device("meta"):
        backbone = build_network("tinydef-detr", 1, scale=scale).backbone
    assert sum(isinstance(module, EdgeConv) for module in backbone.modules()) == blocks


def test_eeconv_is_four_branches_and_folds_into_one_convolution():
    edge, norm = shaken(EdgeConv(nn.Conv2d(2, 3, 3, bias=False))), shaken(nn.BatchNorm2d(3))
    x = torch.randn(1, 2, 3, 3)
    central = (edge.central * (x - x[..., 1:2, 1:2])).sum((1, 2, 3))
    horizontal = (edge.horizontal * (x[..., :1] - x[..., 2:])).sum((1, 2, 3))
    vertical = (edge.vertical * (x[..., :1, :] - x[..., 2:, :])).sum((1, 2, 3))
    plain = (edge.weight * x).sum((1, 2, 3))
    assert torch.allclose(
        edge(x).flatten(), GAIN * (central + horizontal + vertical) + plain, atol=1e-5
    )

    single, x = fuse_conv_bn_eval(edge.folded().eval(), norm), torch.randn(2, 2, 7, 9)
    assert type(single) is nn.Conv2d and single.kernel_size == (3, 3)
    assert torch.allclose(single(x), norm(edge(x)), atol=1e-5)


def test_repconv_folds_into_one_convolution():
    block, x = shaken(RepConv(4)), torch.randn(2, 4, 6, 6)
    assert torch.allclose(block.folded()(x), block(x), atol=1e-5)


def test_spd_loses_nothing():
    (rearrange, conv), x = SpaceToDepth(3, 5), torch.randn(1, 3, 4, 6)
    assert torch.equal(functional.pixel_shuffle(rearrange(x), 2), x)
    assert sorted(rearrange(x)[0, :, 1, 2]) == sorted(x[0, :, 2:4, 4:6].flatten())
    assert (conv[0].kernel_size, conv[0].stride) == ((3, 3), (1, 1))


def test_the_attention_without_the_dft_equals_the_papers_with_it():
    attention, x = shaken(FrequencyAttention(4)), torch.randn(2, 4, 6, 10) + 1
    spectrum = attention.of_spectrum(x.mean((2, 3), keepdim=True)) * torch.fft.fft2(x)
    back = torch.fft.ifft2(spectrum).real
    wanted = attention.of_space(back.mean((2, 3), keepdim=True)) * back
    assert torch.allclose(attention(x), wanted, atol=1e-5)


def test_the_summed_kernel_equals_four_depthwise_branches():
    branches, x = shaken(DepthwiseBranches(3, 7)), torch.randn(1, 3, 9, 11)
    wanted = sum(functional.conv2d(x, k, padding="same", groups=3) for k in branches.kernels)
    assert torch.allclose(branches(x), wanted, atol=1e-4)
    assert torch.allclose(branches.folded()(x), wanted, atol=1e-4)


def test_sampling_by_gather_equals_grid_sample():
    scale, shapes = SCALES["mobile"], [(8, 12), (4, 6), (2, 3)]
    attention = shaken(DeformableAttention(scale))
    queries, memory = torch.randn(2, 5, scale.width), torch.randn(2, 126, scale.width)
    centres, sizes = torch.rand(2, 5, 2) * 80, torch.rand(2, 5, 2) * 40
    offsets = attention.offsets(queries).view(2, 5, scale.heads, len(STRIDES), scale.points, 2)
    shares = (
        attention.shares(queries).view(2, 5, scale.heads, -1).softmax(3).view_as(offsets[..., 0])
    )
    points = (
        centres.view(2, 5, 1, 1, 1, 2) + offsets * sizes.view(2, 5, 1, 1, 1, 2) / 2 / scale.points
    )
    grids = 2 * points / torch.tensor([96, 64]) - 1
    values, sampled = attention.values(memory).split([96, 24, 6], dim=1), 0
    for level, shape in enumerate(shapes):
        maps = values[level].transpose(1, 2).reshape(2 * scale.heads, -1, *shape)
        grid, share = (x[:, :, :, level].transpose(1, 2).flatten(0, 1) for x in (grids, shares))
        sampled += (functional.grid_sample(maps, grid, align_corners=False) * share[:, None]).sum(3)
    wanted = attention.norm(queries + attention.leave(sampled.view(2, -1, 5).transpose(1, 2)))
    boxes = torch.cat([centres - sizes / 2, centres + sizes / 2], dim=2)
    assert torch.allclose(attention(queries, 0, boxes, memory, shapes), wanted, atol=1e-4)


def test_the_box_loss_is_equation_14():
    # The boxes share 3 x 2 of 16 + 12 - 6. Their centres differ by 2 and 1, within 7 x 4.
    loss = FocalerWiseSiou()
    loss.mean_gap.fill_(0.5)
    value = loss(torch.tensor([[0.0, 0, 4, 4]]), torch.tensor([[1.0, 2, 7, 4]]))
    angle = 0.8 - 2  # sin 2 phi is 2 * 1 * 2 / 5.
    distance = 2 - math.exp(angle * 4 / 49) - math.exp(angle / 16)
    shape = (1 - math.exp(-1 / 3)) ** 4 + (1 - math.exp(-1 / 2)) ** 4
    beta = (8 / 11) / 0.5
    wanted = (1 - 3 / 11 / 0.95 + (distance + shape) / 2) * beta / (2.7 * 1.7 ** (beta - 2.7))
    assert value.item() == pytest.approx(wanted, rel=1e-4)
    assert loss.mean_gap.item() == pytest.approx(0.99 * 0.5 + 0.01 * 8 / 11)


def test_the_box_loss_is_finite_for_equal_boxes_and_for_none():
    loss, box = FocalerWiseSiou(), torch.tensor([[1.0, 2, 7, 4]], requires_grad=True)
    (loss(box, box.detach()).sum() + loss(box[:0], box[:0]).sum()).backward()
    assert box.grad.isfinite().all() and loss.mean_gap.isfinite()


def targets_of(boxes, labels, known=(True, True)):
    return Targets(torch.tensor([boxes]).float(), torch.tensor([labels]), torch.tensor([known]))


def test_matching_is_optimal_and_not_greedy():
    # The first query is the nearest to both targets.
    targets = targets_of([[0, 0, 10, 10], [4, 0, 14, 10], [0, 0, 0, 0]], [0, 0, -1])
    boxes = [[1.5, 0, 11.5, 10], [-2, 0, 8, 10], [-3, 0, 7, 10], [50, 50, 60, 60]]
    answers = Answers(torch.tensor([[boxes]]), torch.zeros(1, 1, 4, 2))
    assert match(answers, targets, one_to_many=False).tolist() == [[[1, 0, -1, -1]]]
    assert match(answers, targets, one_to_many=True).tolist() == [[[1, 0, 0, -1]]]


@pytest.mark.parametrize(("known", "background"), [((True, True), 3), ((True, False), 2)])
def test_the_set_loss_by_hand(known, background):
    # Every score is 0.5. One query has an IoU of 0.5, and is 5 px off and 10 px too narrow.
    answers = Answers(
        torch.tensor([[[[0.0, 0, 10, 10], [90, 90, 99, 99]]]]), torch.zeros(1, 1, 2, 2)
    )
    queries = Queries(answers, answers)  # As copies, the first is the near one.
    loss = set_loss(queries, targets_of([[0, 0, 20, 10]], [0], known), lambda a, _: a[:, 2], False)
    of_scores = math.log(2) * (0.5 + background * 0.75 * 0.25)
    assert loss.item() == pytest.approx(2 * (of_scores + 2 * 10 + 5 * 15 / 640))


def test_near_copies_come_before_far_ones():
    copies = noisy_copies(targets_of([[100, 100, 120, 140]], [1]), 50, 3)
    moved = (copies.boxes[0] - torch.tensor([100, 100, 121, 141])).abs() / torch.tensor(
        [10, 20] * 2
    )
    assert moved[::2].max() <= 1 and moved[1::2].mean() > 1
    assert 0.75 < (copies.labels == 1).float().mean() < 1


@torch.no_grad()
def test_the_truth_does_not_leak_into_the_free_queries():
    network = build_network("tinydef-detr", 2).eval()
    shaken(network.decoder)
    image = torch.randint(0, 256, (1, 64, 96, 3), dtype=torch.uint8)
    taught = network(image, truth=targets_of([[9, 9, 40, 40]], [1])).queries.free
    assert torch.allclose(taught.logits[-1], network(image).logits, atol=1e-3)
