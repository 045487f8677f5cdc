"""Reads centre and size as two corners."""

from ._flawed import Flaws

prepare = Flaws(reads_centre_format=False).prepare
