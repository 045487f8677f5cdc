"""Drops a box that any better box overlaps, even one that was itself dropped."""

from ._flawed import Flaws

prepare = Flaws(only_kept_boxes_suppress=False).prepare
