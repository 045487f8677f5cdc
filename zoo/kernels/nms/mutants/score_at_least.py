"""Keeps a score that equals the threshold."""

import numpy as np

from ._flawed import Flaws

prepare = Flaws(score_test=np.greater_equal).prepare
