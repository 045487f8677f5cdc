import json

import pytest

from tests.conftest import SAMPLES_DIR
from zoo import validation

ANNOTATIONS = {"$id", "title", "description"}


def rules(node):
    """A schema without the keywords that only describe it."""
    kept = {key: value for key, value in node.items() if key not in ANNOTATIONS}
    if "properties" in kept:
        kept["properties"] = {name: rules(child) for name, child in kept["properties"].items()}
    if "items" in kept:
        kept["items"] = rules(kept["items"])
    return kept


def cut_to(extended, base):
    """The extended schema without the properties that the base one lacks."""
    cut = dict(extended)
    if "properties" in base:
        cut["properties"] = {
            name: cut_to(extended["properties"][name], child)
            for name, child in base["properties"].items()
        }
    if "items" in base:
        cut["items"] = cut_to(extended["items"], base["items"])
    return cut


@pytest.mark.samples
def test_benchmark_output_has_the_rules_that_outside_runners_follow():
    published = json.loads((SAMPLES_DIR / "spec" / "benchmark_output.json").read_bytes())
    assert rules(validation.load_schema("benchmark_output")) == rules(published)


def test_submission_adds_only_optional_fields_and_the_limit_on_cases():
    base = rules(validation.load_schema("benchmark_output"))
    extended = cut_to(rules(validation.load_schema("submission")), base)
    extended["properties"]["cases"].pop("maxItems", None)
    assert extended == base
