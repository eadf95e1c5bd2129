"""Where a softmax draws its line between the tokens that it allows and those that it refuses."""

import numpy as np

USUAL = float(np.log(0.05))
_CANDIDATES = np.linspace(np.log(0.01), np.log(0.3), 35)
_SMOOTHING, _BINS = 0.3, np.linspace(-12, 0, 241)


def emptiest_threshold(scores: np.ndarray) -> float:
    """For logits less the top one: the place between 1% and 30% of the top probability that is
    furthest from where they gather."""
    counts = np.histogram(scores.clip(_BINS[0], 0), _BINS)[0]
    centres = (_BINS[1:] + _BINS[:-1]) / 2
    density = np.exp(-np.abs(centres - _CANDIDATES[:, None]) / _SMOOTHING) @ counts
    return float(_CANDIDATES[density.argmin()])
