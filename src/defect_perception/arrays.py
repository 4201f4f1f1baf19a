"""The array type of all geometry, and what NumPy does slowly on small arrays."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


def lengths(vectors: Floats) -> Floats:
    """The length of each vector along the last axis."""
    return np.asarray(np.sqrt(dots(vectors, vectors)))


def unit(vectors: Floats) -> Floats:
    return vectors / lengths(vectors)[..., None].clip(min=1e-9)


def dots(first: Floats, second: Floats) -> Floats:
    return np.asarray(np.einsum("...i,...i->...", first, second))
