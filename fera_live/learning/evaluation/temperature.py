"""Temperature scaling, for the move network and the video reviewer."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize_scalar


def fit_temperature(
    compute_log_loss: Callable[[float], float], penalty: float, log_bounds: tuple[float, float]
) -> float:
    """Return the T that minimizes `compute_log_loss(T) + penalty * ln(T)**2`, with ln(T) within `log_bounds`.

    The loss is a sum over the examples, so the penalty keeps T near 1 only when they are few.
    """

    def compute_objective(log_temperature: float) -> float:
        return penalty * log_temperature**2 + compute_log_loss(float(np.exp(log_temperature)))

    return float(np.exp(minimize_scalar(compute_objective, bounds=log_bounds).x))
