"""Noisy true readings of strings in place of pixels, which test `clear` on many towers quickly."""

from collections.abc import Iterator, Sequence

import numpy as np

from defect_perception.arrays import Floats
from defect_perception.assets.frusta import DISC_M
from defect_perception.assets.image_quality import ImageQuality
from defect_perception.detections import Detections
from defect_perception.discs import BROKEN, FLASHOVER, INSULATOR, MISSING_DISC, Details, DiscState
from defect_perception.geometry.camera import Camera
from defect_perception.inference.policies import Policies
from defect_perception.pipeline.pipeline import Analysis
from defect_perception.simulation.flight import Shot
from defect_perception.simulation.labels import RayCaster, true_box
from defect_perception.simulation.parts import Labelled
from defect_perception.simulation.training_photos import LABELS

_MISSED_STRING, _MISCOUNTED, _END_NOISE_PX = 0.15, 0.12, 2.0
_FOUND, _FOUND_IF_TOO_SMALL, _SCORES = 0.6, 0.1, (0.08, 0.95)
_FALSE_PER_STRING, _FALSE_SCORES = 0.01, (0.06, 0.5)

_Row = tuple[str, float, Floats, Details]


class NoisyReader:
    def __init__(self, seed: int, caster: RayCaster, camera: Camera, policies: Policies) -> None:
        self._rng = np.random.default_rng([seed, 5])
        self._caster, self._camera, self._policies = caster, camera, policies

    def analyse(self, shot: Shot, objects: Sequence[Labelled]) -> Analysis:
        rows = [row for each in objects for row in self._rows(each, shot)]
        found = Detections(
            np.array([box for _, _, box, _ in rows], np.float32).reshape(-1, 4),
            np.array([score for _, score, _, _ in rows], np.float32),
            np.array([LABELS.index(label) for label, *_ in rows], np.intp),
            LABELS,
            tuple(details for *_, details in rows),
        ).ranked()
        near_misses = self._policies.sort(found).near_misses
        return Analysis(self._policies.passing(found), ImageQuality(), near_misses)

    def _rows(self, thing: Labelled, shot: Shot) -> Iterator[_Row]:
        rng, box = self._rng, true_box(thing, shot, self._camera)
        if box is None or thing.label in (BROKEN, FLASHOVER):  # Those come with their string.
            return
        px = DISC_M * self._camera.matrix[0, 0] / np.linalg.norm(thing.centre - shot.position)
        if not thing.discs:
            if self._caster.is_visible(thing, shot):
                yield from self._defect(thing.label, Details(), box, px)
            return
        centres = shot.project(thing.discs.centres, self._camera)
        is_seen = self._caster.reaches(thing.discs.centres, shot)
        is_inside = ((centres > px) & (centres < np.subtract(self._camera.size, px))).all(axis=1)
        shown = is_inside.nonzero()[0]
        if len(shown) < 3 or is_seen.mean() < 0.5 or rng.random() < _MISSED_STRING:
            return
        shown = shown[:: rng.choice([-1, 1])][int(rng.random() < _MISCOUNTED) :]
        axis = tuple((centres[shown[[0, -1]]] + rng.normal(0, _END_NOISE_PX, (2, 2))).ravel())
        states = tuple(DiscState.SOUND if is_seen[x] else DiscState.HIDDEN for x in shown)
        details = Details(
            axis,
            states * (thing.discs.material != "composite"),
            None if is_inside.all() else "cut_off",
            diameter=px * thing.discs.diameter / DISC_M * rng.normal(1, 0.06),
        )
        yield INSULATOR, 0.8, box, details
        spots = np.hstack([centres - px / 3, centres + px / 3])
        damaged = [x for x in shown if is_seen[x] and thing.discs.states[x] != DiscState.SOUND]
        for disc in damaged[:1]:
            state = thing.discs.states[disc]
            damage = Details(damage=MISSING_DISC if state == DiscState.MISSING else None)
            label = FLASHOVER if state == DiscState.FLASHED else BROKEN
            yield from self._defect(label, damage, spots[disc], px)
        if rng.random() < _FALSE_PER_STRING:
            false = spots[rng.choice(shown)]
            yield BROKEN, rng.uniform(*_FALSE_SCORES), false, Details(damage=MISSING_DISC)

    def _defect(self, label: str, details: Details, box: Floats, px: float) -> Iterator[_Row]:
        is_large = px >= self._policies.of(label, details.damage).least_disc_px
        if self._rng.random() < (_FOUND if is_large else _FOUND_IF_TOO_SMALL):
            yield label, self._rng.uniform(*_SCORES), box, details
