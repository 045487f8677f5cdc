"""Looks no further than the best 4,096 candidates of a class."""

from ._flawed import Flaws

prepare = Flaws(most_candidates=4096).prepare
