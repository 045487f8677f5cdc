"""Of equal scores, takes the higher index first."""

from ._flawed import Flaws

prepare = Flaws(lower_index_wins=False).prepare
