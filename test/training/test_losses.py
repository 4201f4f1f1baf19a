"""Losses and scores against values worked out by hand."""

import math

import numpy as np
import pytest
import torch
from torchvision.ops import complete_box_iou_loss

from defect_perception.networks.predictions import Predictions, Targets
from defect_perception.networks.small_target.eiou_loss import eiou_loss
from defect_perception.training.data.formats.photo import LabelledPhoto
from defect_perception.training.evaluation import score
from defect_perception.training.losses.dense import detection_loss, distribution_focal_loss
from defect_perception.training.losses.distillation import distillation_loss, prepare_lesson

# The overlap is 4 and the union 16. The hull is 4x5, and the centres are (0, 1.5) apart.
BOX, OTHER = [0.0, 0, 4, 3], [1.0, 1, 3, 5]
EIOU_LOSS = 1 - 4 / 16 + 1.5**2 / 41 + 2**2 / 4**2 + 1**2 / 5**2


def predicted(boxes, scores):
    return Predictions(torch.tensor([boxes]), torch.tensor([scores]).logit(), torch.zeros(0, 3))


def test_the_eiou_loss():
    losses = eiou_loss(torch.tensor([BOX, BOX]), torch.tensor([OTHER, BOX]))
    assert losses.tolist() == pytest.approx([EIOU_LOSS, 0], abs=1e-6)


@pytest.mark.parametrize(("knows_second", "terms"), [(True, 4), (False, 3)])
def test_a_label_that_a_set_lacks_is_not_taught_as_background(knows_second, terms):
    # The first cell predicts the one object exactly. The second is far from it.
    boxes = torch.tensor([[[0.0, 0, 16, 16], [92, 92, 108, 108]]])
    logits = torch.zeros(1, 2, 2, requires_grad=True)
    predictions = Predictions(boxes, logits, torch.tensor([[8.0, 8, 8], [100, 100, 8]]))
    targets = Targets(boxes[:, :1], torch.tensor([[0]]), torch.tensor([[True, knows_second]]))
    loss, objects = detection_loss(predictions, targets, complete_box_iou_loss)
    loss.backward()
    assert (loss.item(), objects.item()) == pytest.approx((terms * math.log(2), 1), abs=1e-4)
    assert logits.grad.tolist() == [[[-0.5, 0.5], [0.5, 0.5 * knows_second]]]


def test_the_distribution_focal_loss():
    sides = torch.tensor([0.1, 0.6, 0.3]).log().expand(1, 4, 3)
    # Every side is 1.25 cells away: three quarters of bin 1, and a quarter of bin 2.
    loss = distribution_focal_loss(
        sides, torch.tensor([[10.0, 10, 8]]), torch.tensor([[0.0, 0, 20, 20]])
    )
    assert loss.item() == pytest.approx(-0.75 * math.log(0.6) - 0.25 * math.log(0.3))


@pytest.mark.parametrize(("temperature", "softened"), [(1, 0.9), (2, 0.75)])
def test_distillation_is_equations_11_to_13_after_eiou_nms(temperature, softened):
    # A candidate, its double that NMS drops, and background.
    teacher = predicted([OTHER, OTHER, BOX], [[0.9], [0.8], [0.02]])
    lesson = prepare_lesson(lambda: teacher)
    assert lesson.teaches.tolist() == [[True, False, True]]

    of_objects = (0.9 - 0.5) ** 2 + (0.02 - 0.5) ** 2
    divergence = sum(p * math.log(p / 0.5) for p in (softened, 1 - softened))
    wanted = of_objects + 0.9 * (temperature**2 * divergence + 3 * EIOU_LOSS)
    student = predicted([BOX, BOX, OTHER], [[0.5]] * 3)
    assert distillation_loss(student, lesson, temperature, eiou_loss) == pytest.approx(wanted, 1e-5)
    assert distillation_loss(teacher, lesson, temperature, eiou_loss) == pytest.approx(0, abs=1e-5)


def test_average_precision(tmp_path):
    photo = LabelledPhoto(
        tmp_path, np.float32([[0, 0, 10, 10], [20, 20, 30, 30]]), ("a", "a"), (99, 99)
    )
    found = [
        ("a", 0.9, [50, 50, 60, 60]),
        ("a", 0.8, [0, 0, 10, 10]),
        ("unlabelled", 1, [0, 0, 9, 9]),
    ]
    result = score([photo], [found])
    # Precision is a half up to a recall of a half, which is 51 of COCO's 101 points.
    assert result.map50 == pytest.approx(0.5 * 51 / 101, abs=1e-4)
    assert list(result.labels) == ["a"]
    assert score([photo], [[]]).map50 == 0
