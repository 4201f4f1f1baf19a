"""What a detector found in one frame."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from defect_perception.discs import Details


@dataclass(frozen=True, eq=False)
class Detections:
    """Parallel arrays, best score first."""

    boxes: NDArray[np.float32]  # [N, 4]: x1, y1, x2, y2 in the frame's pixels
    scores: NDArray[np.float32]
    labels: NDArray[np.intp]  # Indices into `names`.
    names: tuple[str, ...]
    details: tuple[Details, ...] = ()  # One for each box, or none at all.

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, keep: NDArray[np.bool_] | NDArray[np.intp]) -> "Detections":
        kept = np.arange(len(self))[keep] if self.details else ()
        details = tuple(self.details[index] for index in kept)
        return Detections(
            self.boxes[keep], self.scores[keep], self.labels[keep], self.names, details
        )

    @property
    def all_details(self) -> tuple[Details, ...]:
        return self.details or (Details(),) * len(self)

    @classmethod
    def chained(cls, parts: Sequence["Detections"]) -> "Detections":
        """One after another, and so not in order of score."""
        return cls(
            np.concatenate([part.boxes for part in parts]),
            np.concatenate([part.scores for part in parts]),
            np.concatenate([part.labels for part in parts]),
            parts[0].names,
            sum((part.all_details for part in parts), ()) if any(x.details for x in parts) else (),
        )

    def ranked(self) -> "Detections":
        return self[np.argsort(-self.scores, kind="stable")]

    def joined(self, other: "Detections") -> "Detections":
        """With those of a detector that has other labels."""
        both = self.chained([self, replace(other, labels=other.labels + len(self.names))])
        return replace(both, names=self.names + other.names).ranked()

    def with_an_area(self) -> "Detections":
        return self[np.asarray((self.boxes[:, 2:] - self.boxes[:, :2] >= 1).all(axis=1))]

    def having(self, names: Sequence[str]) -> NDArray[np.bool_]:
        return np.array([name in names for name in self.names])[self.labels]

    def rows(self) -> list[tuple[str, float, list[float]]]:
        """Label, score and box of each, as plain Python values."""
        labels = [self.names[index] for index in self.labels]
        return list(zip(labels, self.scores.tolist(), self.boxes.tolist(), strict=True))


def plain_label(name: str) -> str:
    """Bird Nest and bird-nest are both bird_nest."""
    return re.sub(r"(?<=\w)[ _-]+(?=\w)", "_", name.casefold())
