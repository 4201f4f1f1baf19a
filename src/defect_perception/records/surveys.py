"""A survey as the record stores it. These names are part of the format."""

import json
from dataclasses import asdict
from typing import Any

import numpy as np

from defect_perception.assets.frusta import NO_FRUSTA
from defect_perception.assets.survey import Doubt, Survey, SurveyedString

_FRUSTUM = np.dtype("<f4")


def as_row(survey: Survey) -> tuple[str, bytes]:
    about = {
        "tower": survey.tower,
        "origin": survey.origin,
        "datum": survey.datum,
        "sigma_m": survey.sigma_m,
        "strings": [asdict(x) | {"ends": x.ends.round(3).tolist()} for x in survey.strings],
        "doubts": [(label, at.round(2).tolist()) for label, at in survey.doubts],
    }
    return json.dumps(about), survey.frusta.astype(_FRUSTUM).tobytes()


def from_row(text: str, frusta: bytes) -> Survey:
    about = json.loads(text)
    return Survey(
        about["tower"],
        tuple(about["origin"]),
        about["datum"],
        tuple(about["sigma_m"]),
        tuple(map(_string, about["strings"])),
        tuple(Doubt(label, np.array(at)) for label, at in about["doubts"]),
        np.frombuffer(frusta, _FRUSTUM).reshape(-1, NO_FRUSTA.shape[1]).astype(float),
    )


def _string(about: dict[str, Any]) -> SurveyedString:
    fields: dict[str, Any] = {n: tuple(x) if isinstance(x, list) else x for n, x in about.items()}
    fields["ends"] = np.array(about["ends"])
    return SurveyedString(**fields)
