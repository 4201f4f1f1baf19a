"""Runs `inspect` on labelled photos, and says what it got right."""

import shutil

import numpy as np
import torch
from torchvision.ops import box_iou

from common import save_jpeg, timed
from defect_perception.inference.model_store import load_model
from defect_perception.records.detections_log import read_detections

ON_IT = 0.3


class Judge:
    def __init__(self, model, scratch, *options):
        self.card, self.scratch = load_model(model).card, scratch
        self.options = "--model", model, "--min-score", 0.001, "--out", scratch, *options

    def inspect(self, photos):
        """Takes photos with their new pixels, or None. Returns them with every box."""
        folder, kept = self.scratch / "photos", []
        shutil.rmtree(self.scratch)
        folder.mkdir(parents=True)
        for index, (photo, pixels) in enumerate(photos):
            path = folder / f"{index:04}.jpg"
            path.symlink_to(photo.path.resolve()) if pixels is None else save_jpeg(path, pixels)
            kept.append(photo)
        timed("defect-perception", "inspect", folder, *self.options)
        return kept, list(read_detections(self.scratch / "detections.jsonl").values())

    def as_they_are(self, photos):
        return self.inspect((photo, None) for photo in photos)

    def sure(self, rows, hardware=False):
        return [
            box
            for label, value, box in rows
            if value >= self.card.thresholds[label] and (label in self.card.components) == hardware
        ]

    def flagged(self, found):
        return share([bool(self.sure(rows)) for rows in found])

    def hits(self, photos, found, hardware=False):
        """For each photo, whether each of its objects has a box on it."""
        return [
            overlaps(boxes_of(photo, hardware), self.sure(rows, hardware)) >= ON_IT
            for photo, rows in zip(photos, found, strict=True)
        ]


def boxes_of(photo, hardware):
    return photo.boxes[[(label == "insulator") == hardware for label in photo.labels]]


def overlaps(boxes, others):
    both = (torch.tensor(np.reshape(each, (-1, 4))).float() for each in (boxes, others))
    return box_iou(*both).numpy().max(axis=1, initial=0)


def holds(box, others):
    centres = np.reshape(others, (-1, 2, 2)).mean(axis=1)
    return bool(((box[:2] <= centres) & (centres <= box[2:])).all(axis=1).any())


def share(outcomes):
    return f"{sum(outcomes)} of {len(outcomes)}"
