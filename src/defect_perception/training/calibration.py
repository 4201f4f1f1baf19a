"""Makes a score the chance that its box is right, by Platt scaling."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import logit

from defect_perception.arrays import Floats
from defect_perception.inference.model_store import Calibration
from defect_perception.inference.nms import HAS_A_VOTE
from defect_perception.training.thresholds import Outcome

_LEAST_OBJECTS = 10
_PRIOR = 2.0  # Holds the fit near no change, as held-out photos are few.


def fit_calibration(outcomes: Sequence[Outcome]) -> Calibration | None:
    boxes = [outcome for outcome in outcomes if outcome.score >= HAS_A_VOTE]
    signs = np.array([1 if outcome.is_object else -1 for outcome in boxes])
    if min((signs > 0).sum(), (signs < 0).sum()) < _LEAST_OBJECTS:
        return None
    odds = logit(np.clip([outcome.score for outcome in boxes], None, 0.999))

    def cost(fit: Floats) -> float:
        misfit = np.logaddexp(0, -signs * (fit[0] * odds + fit[1])).sum()
        return float(misfit + _PRIOR * np.square(fit - (1, 0)).sum() / 2)

    slope, offset = minimize(cost, (1, 0), bounds=[(0.3, 4), (-4, 4)]).x.round(3)
    return Calibration(slope=slope, offset=offset)
