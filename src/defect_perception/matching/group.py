"""Matches one group of nearby photos, from their pictures to their blocks."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor

from defect_perception.errors import InputError
from defect_perception.frame import Picture
from defect_perception.matching.blocks import Block, blocks_of
from defect_perception.matching.features import Features, features_of
from defect_perception.matching.links import Link, link_between
from defect_perception.matching.neighbours import Pair, next_pairs
from defect_perception.matching.priors import Prior

_PAIRS_PER_PHOTO = 5
_FEATURES_SHARE = 0.6  # Of the work.


def match_group(
    pictures: Sequence[Picture],
    priors: Sequence[Prior],
    pool: Executor,
    advance: Callable[[float], None],
) -> list[Block]:
    """`advance` is told of the progress, in photos."""

    def described(photo: int) -> Features | None:
        try:
            return features_of(pictures[photo], priors[photo])
        except InputError:  # It is reported when its turn comes to be inspected.
            return None

    def linked(pair: Pair) -> Link | None:
        a, b = pair
        if a not in features or b not in features:
            return None
        return link_between(features[a], features[b], priors[a], priors[b])

    features: dict[int, Features] = {}
    for photo, found in enumerate(pool.map(described, range(len(priors)))):
        features |= {photo: found} if found else {}
        advance(_FEATURES_SHARE)

    tried: dict[Pair, Link | None] = {}
    links: dict[Pair, Link] = {}
    for _ in range(_PAIRS_PER_PHOTO):
        pairs = next_pairs(priors, tried, links)
        tried |= zip(pairs, pool.map(linked, pairs), strict=True)
        links = {pair: link for pair, link in tried.items() if link}
        advance((1 - _FEATURES_SHARE) * len(priors) / _PAIRS_PER_PHOTO)
    return list(blocks_of(priors, features, links))
