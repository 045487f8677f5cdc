"""Compares the intersection with threshold * union, which rounds differently."""

from ._flawed import Flaws

prepare = Flaws(divides=False).prepare
