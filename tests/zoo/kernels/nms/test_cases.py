"""The catalogue: what it holds, that its data stays put, and that it catches every mutant."""

import hashlib
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from tests.conftest import SAMPLES_DIR
from tests.zoo.kernels.nms.problems import NMS, REFERENCE, Problem
from zoo.cases import select
from zoo.cases.case_file import load_cases
from zoo.problems.loading import load_module
from zoo.problems.reference import Reference

CASES = {case.name: case for case in NMS.cases}
SEEDED = [case for case in NMS.cases if case.data["boxes"]["kind"] == "generated"]
STANDARD_FILE = SAMPLES_DIR / "spec" / "nms_cases.json"
EXTREME = "extreme_scores_n200_c3_k200"
TOP_K = NMS.mutants()["no_suppression"]

# Stored results are matched by fingerprint, which does not cover a generator's code.
INPUT_HASHES = {
    "detector_b2_n500_c3_k20": "8282a1cdf264",
    "yolov8_n8400_c80_k100_deployed": "35bee0dc85fc",
    "yolov8_n8400_c80_k300_evaluated": "f95ce95c76df",
    "yolov5_n25200_c80_k100_evaluated": "a72eec83e7b5",
    "detector_b8_n2100_c20_k50": "fd65c0d442e5",
    "proposals_n6000_c1_k1000": "27a6ac3a2f69",
    "crowd_n4096_c1_k4096": "6a2661d5c5d9",
    "deep_survivors_n8400_c2_k50": "85e96aab5acc",
    "deep_survivors_n20000_c1_k4": "4754f6be752d",
    "chain_n1500_c1_k1500": "efafe49eeab5",
    "chains_n1023_c4_k400": "ab2dee894c56",
    "iou_at_threshold_n256_c2_k256": "caa3c8620666",
    "iou_borderline_n512_c1_k512": "2ae7782784ed",
    "flipped_corners_n1000_c3_k60": "9f8f555b9da4",
    "centre_format_n1000_c3_k60": "b35549748392",
    "tied_scores_n3000_c4_k100": "5273f49ba5cf",
    "tiny_scores_n300_c2_k300": "9e69d5048d77",
    "extreme_scores_n200_c3_k200": "fc18f68e9a23",
    "empty_output_n2100_c20_k50": "d13a4f48227a",
    "scene_n256_c4_k100": "5b58030acf19",
    "scene_n1024_c4_k100": "990f91dbebed",
    "scene_n4096_c4_k100": "a094ffc06732",
    "scene_n16384_c4_k100": "26b760cc13a4",
}


def own_data(case):
    return Problem(case.signature, Reference(NMS).inputs(case))


@cache
def solved(name):
    given = own_data(CASES[name])
    return given, given.expected()


def catches(case, path):
    given, expected = solved(case.name)
    return not np.array_equal(given.run_on_cpu(path), expected)


def test_generated_inputs_never_change():
    inputs = {case.name: solved(case.name)[0].inputs for case in SEEDED}
    assert {
        name: hashlib.sha256(given["boxes"].tobytes() + given["scores"].tobytes()).hexdigest()[:12]
        for name, given in inputs.items()
    } == INPUT_HASHES


def test_every_case_tagged_suppressing_does_suppress_and_smoke_has_one():
    suppressing = select(NMS.cases, preset="suppressing")
    assert len(suppressing) >= 12
    assert [case.name for case in suppressing if not catches(case, TOP_K)] == []
    assert any("smoke" in case.presets for case in suppressing)


@pytest.mark.parametrize("fused", ["other area", "area and intersection"])
def test_no_answer_depends_on_how_a_library_fuses_multiply_adds(fused, monkeypatch):
    """Else a baseline's rank would rest on its compiler. A fused product is one not rounded."""

    def product(name, sides):
        return sides.prod(axis=0, dtype=float if name in fused.split(" and ") else np.float32)

    def iou(these, those):
        a, b = these.T[:, :, None], those.T[:, None].copy()
        sides = np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0)
        areas = np.float32(product("area", a[2:] - a[:2]) + product("other area", b[2:] - b[:2]))
        return sides.prod(axis=0) / np.float32(areas - product("intersection", sides))

    answers = {case.name: solved(case.name) for case in SEEDED}
    monkeypatch.setattr(REFERENCE, "_iou", iou)
    for name, (given, expected) in answers.items():
        np.testing.assert_array_equal(given.expected(), expected, name)


def test_outputs_are_full_short_and_empty():
    shares = {np.mean(solved(case.name)[1][:, 0] < 100) for case in SEEDED}
    assert {0, 1} < shares


@pytest.mark.parametrize("mutant", NMS.mutants())
def test_a_case_catches_each_mutant_on_its_own_data(mutant):
    smallest_first = sorted(SEEDED, key=lambda case: case.signature.inputs["scores"].size)
    assert any(catches(case, NMS.mutants()[mutant]) for case in smallest_first)


def is_right(name, **flaws):
    given, expected = solved(name)
    output = np.empty_like(expected)
    run = load_module(NMS.path / "mutants" / "_flawed.py").Flaws(**flaws).prepare(given.signature)
    run(given.inputs, {"selected_indices": output})
    return np.array_equal(output, expected)


def test_the_mutants_are_wrong_only_by_their_flaw():
    assert [case.name for case in SEEDED if not is_right(case.name)] == []


@pytest.mark.parametrize("threshold", [0, -1, -1e4, -1e30, np.finfo(np.float32).min, -np.inf])
def test_no_number_can_stand_for_a_missing_score_threshold(threshold):
    """Not even -inf, as a score must exceed its threshold."""
    assert not is_right(EXTREME, default_score_threshold=threshold)


@pytest.mark.parametrize("magnitude", [1, 65504, 1e9, 1e30, 1e38, np.finfo(np.float32).max])
def test_no_finite_score_can_stand_for_an_infinite_one(magnitude):
    assert not is_right(EXTREME, score_range=(-magnitude, np.inf))
    assert not is_right(EXTREME, score_range=(-np.inf, magnitude))


@pytest.mark.parametrize("name", NMS.implementations("cpu"))
def test_cpu_implementations_pass_every_case(name):
    assert [c.name for c in NMS.cases if catches(c, NMS.implementations("cpu")[name])] == []


@pytest.mark.parametrize(
    "name",
    ["small_64_boxes", "nms-8class-1024-boxes", "private_flags_n8193_wg256", SEEDED[0].name],
)
def test_fresh_inputs_suppress_and_change_the_answer(name):
    case, (given, own_answer) = CASES[name], solved(name)
    answers = {own_answer.tobytes()}
    for seed in range(3):
        inputs = Reference(NMS).random_inputs(case, given.inputs, np.random.default_rng(seed))
        fresh = Problem(case.signature, inputs)
        assert not np.array_equal(fresh.run_on_cpu(TOP_K), fresh.expected())
        answers.add(fresh.expected().tobytes())
    assert len(answers) == 4


@pytest.mark.samples
def test_the_standard_workloads_are_all_here_with_only_their_notes_changed():
    standard = load_cases(STANDARD_FILE)
    assert len(standard) == 43
    for case in standard:
        ours = CASES[case.name]
        assert ours.fingerprint == case.fingerprint
        assert replace(ours, provenance=case.provenance) == case
        assert ours.notes not in ("", case.notes)


def test_a_plain_top_k_passes_all_the_standard_workloads():
    standard = [case for case in NMS.cases if case not in SEEDED]
    assert len(standard) == 43
    assert [case.name for case in standard if catches(case, TOP_K)] == []
