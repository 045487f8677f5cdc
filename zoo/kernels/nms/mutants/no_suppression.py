"""A plain top-k: no box ever suppresses another."""

from ._flawed import Flaws

prepare = Flaws(suppresses=False).prepare
