"""The two sizes of the network."""

from typing import NamedTuple

from defect_perception.networks.blocks.mobilenet import SMALL_WIDTHS

STRIDES = (8, 16, 32)
NOMINAL_SIDE = 640  # Boxes are in units of this, and not of a picture, whose size varies.


class Scale(NamedTuple):
    backbone_widths: tuple[int, ...]  # At strides 4 to 32.
    width: int
    heads: int
    feed_forward: int
    fusion_depth: int
    large_kernel: int
    decoder_layers: int
    points: int  # That each head samples on each map.
    cells_per_query: int  # So a crop has fewer queries than a frame.
    denoising: int  # About this many near copies of the targets, and as many far ones.


SCALES = {
    "r18": Scale((64, 128, 256, 512), 256, 8, 1024, 3, 31, 3, 4, 28, 100),  # The paper's.
    # On a CPU, a kernel over 13 trains five times as slowly.
    "mobile": Scale((16, *SMALL_WIDTHS), 96, 4, 256, 1, 13, 2, 3, 50, 6),
}
