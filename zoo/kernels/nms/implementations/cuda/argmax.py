"""Finds the best remaining box over and over, with no sort. For a limit of a few boxes."""

from typing import Any

from ._launch import NmsProblem, Run, load

TUNABLES = {"WORKGROUP_SIZE": (128, 256, 512, 1024)}


def prepare(case: Any) -> Run:
    problem = NmsProblem(case)
    kernel = load("argmax.cu").get_function("argmax")
    return problem.single_launch(kernel, useful_threads=(problem.count + 1) // 2)
