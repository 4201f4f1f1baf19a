"""One policy for each label: what it is, when it counts, and what it takes to rule it out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import NamedTuple

import numpy as np

from defect_perception.detections import Detections
from defect_perception.discs import BROKEN, CHIPPED, FLASHOVER, MISSING_DISC, Damage
from defect_perception.inference.model_store import Calibration, ModelCard, Suppression
from defect_perception.inference.nms import HAS_A_VOTE, suppress
from defect_perception.settings import Settings

_NEAR_MISS = 0.6  # Of the threshold, before calibration.
_FINE_PX = 64.0  # What chips and scorches need, and so any label that we know nothing of.
_PLAIN_TO_SEE = ("bird_nest", "foreign_object")


class Role(Enum):
    DEFECT = "mapped and alerted"
    HARDWARE = "only detected"
    PERSON = "only detected, and never pictured"
    PERSON_AT_RISK = "alerted, but never mapped or pictured"


@dataclass(frozen=True)
class LabelPolicy:
    severity: str
    least_disc_px: float  # How wide a disc there must be, for finding nothing to mean anything.
    role: Role = Role.DEFECT
    threshold: float = 0.5
    near_miss: float = 0.3  # From this score on, a box leaves a doubt.
    sure_score: float = 0.75  # From this one on, it is confirmed without having stayed.
    is_on_a_disc: bool = False
    shows_from_any_side: bool = False


class Sorted(NamedTuple):
    """A frame's boxes, by what is done with them."""

    defects: Detections
    near_misses: Detections
    hardware: Detections
    people_at_risk: Detections


class Policies:
    def __init__(
        self, settings: Settings, cards: Sequence[ModelCard] = (), reads_strings: bool = False
    ) -> None:
        self._settings, self._reads_strings = settings, reads_strings
        self._suppression = cards[0].suppression if cards else Suppression()
        self._by_label = {x: self._from_card(card, x) for card in cards for x in card.labels}
        own = self._by_label.values()
        self.defects = [x for x, each in self._by_label.items() if each.role is Role.DEFECT]
        self._roles = np.array([each.role for each in own])
        self._floors = np.array([(x.threshold, x.near_miss) for x in own], np.float32)

    def of(self, label: str, damage: Damage | None = None) -> LabelPolicy:
        policy = self._by_label.get(label) or self._by_name(label)
        if damage != MISSING_DISC:
            return policy
        # Two strings that line up for a moment look just like one with a gap, so a gap must stay.
        px = self._settings.least_disc_px
        return replace(policy, least_disc_px=px, sure_score=math.inf, shows_from_any_side=True)

    @property
    def needed_px(self) -> dict[str, float]:
        """For all that these models can rule out. A broken insulator counts as its two damages."""
        needed = {MISSING_DISC: self._settings.least_disc_px} if self._reads_strings else {}
        return needed | {
            CHIPPED if x == BROKEN else x: self.of(x).least_disc_px for x in self.defects
        }

    def passing(self, found: Detections, min_score: float = 1.0) -> Detections:
        return found[found.scores >= np.minimum(self._floors[found.labels, 0], min_score)]

    def sort(self, found: Detections) -> Sorted:
        """A spot that was given two labels counts once."""
        roles = self._roles[found.labels]
        is_sure, is_likely = found.scores >= self._floors[found.labels].T
        is_defect = roles == Role.DEFECT
        # A helmet that scores higher overrules a bare head in the same place.
        is_person = (roles == Role.PERSON) | (roles == Role.PERSON_AT_RISK)
        people = suppress(found[is_sure & is_person], self._suppression, any_label=True)
        return Sorted(
            suppress(found[is_sure & is_defect], self._suppression, any_label=True),
            found[is_likely & ~is_sure & is_defect],
            found[is_sure & (roles == Role.HARDWARE)],
            people[self._roles[people.labels] == Role.PERSON_AT_RISK],
        )

    def _by_name(self, label: str) -> LabelPolicy:
        px = self._settings.least_disc_px
        return LabelPolicy(
            self._settings.severity_of(label),
            px if label in _PLAIN_TO_SEE else max(px, _FINE_PX),
            is_on_a_disc=label in (BROKEN, FLASHOVER),
        )

    def _from_card(self, card: ModelCard, label: str) -> LabelPolicy:
        roles = (Role.DEFECT, Role.HARDWARE), (Role.PERSON_AT_RISK, Role.PERSON)
        threshold, slope = card.thresholds[label], card.calibration.get(label, Calibration()).slope
        return replace(
            self._by_name(label),
            role=roles[label in card.crew][label in card.components],
            threshold=threshold,
            near_miss=max(threshold * _NEAR_MISS**slope, HAS_A_VOTE),
        )
