"""Takes denormal scores for zero, as a float comparison compiled by CuPy does."""

from ._flawed import Flaws

prepare = Flaws(keeps_denormals=False).prepare
