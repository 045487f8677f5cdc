"""Sorts only the best few candidates of each class and settles them in tiles. The all-rounder."""

from typing import Any

from ._launch import NmsProblem, Run, load

TUNABLES = {"WORKGROUP_SIZE": (128, 256, 512, 1024)}


def prepare(case: Any) -> Run:
    problem = NmsProblem(case)
    kernel = load("select_tile.cu").get_function("select_tile")
    # Sorting and pair tests keep more threads busy than a small input has candidates.
    return problem.single_launch(kernel, useful_threads=2 * problem.count)
