"""Orders scores within a wide finite range, so those beyond either end tie."""

from ._flawed import Flaws

prepare = Flaws(score_range=(-1e30, 1e30)).prepare
