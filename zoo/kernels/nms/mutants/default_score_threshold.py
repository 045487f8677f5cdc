"""Takes a very low number for the score threshold where none is given."""

from ._flawed import Flaws

prepare = Flaws(default_score_threshold=-1e30).prepare
