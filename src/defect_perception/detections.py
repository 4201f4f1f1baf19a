"""What a detector found in one frame."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Detections:
    """Parallel arrays, best score first."""

    boxes: NDArray[np.float32]  # [N, 4]: x1, y1, x2, y2 in the frame's pixels
    scores: NDArray[np.float32]
    labels: NDArray[np.intp]  # Indices into `names`.
    names: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, keep: NDArray[np.bool_] | NDArray[np.intp]) -> "Detections":
        return Detections(self.boxes[keep], self.scores[keep], self.labels[keep], self.names)

    def joined(self, other: "Detections") -> "Detections":
        """With those of a detector that has other labels."""
        both = Detections(
            np.concatenate([self.boxes, other.boxes]),
            np.concatenate([self.scores, other.scores]),
            np.concatenate([self.labels, other.labels + len(self.names)]),
            self.names + other.names,
        )
        return both[np.argsort(-both.scores, kind="stable")]

    def rows(self) -> list[tuple[str, float, list[float]]]:
        """Label, score and box of each, as plain Python values."""
        labels = [self.names[index] for index in self.labels]
        return list(zip(labels, self.scores.tolist(), self.boxes.tolist(), strict=True))
