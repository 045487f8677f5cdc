"""Fills spare rows with 0, which reads as box 0 of the first class."""

from ._flawed import Flaws

prepare = Flaws(pads=False).prepare
