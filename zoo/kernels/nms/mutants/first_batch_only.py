"""Handles the first image and ignores the others."""

from ._flawed import Flaws

prepare = Flaws(most_batches=1).prepare
