"""Assumes that the low corner always comes first."""

from ._flawed import Flaws

prepare = Flaws(normalises_corners=False).prepare
