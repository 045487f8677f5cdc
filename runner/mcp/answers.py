"""Problems and boards as text for a model, whose context is small."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from urllib.parse import quote

from runner.console import columns, say
from runner.problem_sets.following import follow
from runner.upload.client import ServerError
from runner.upload.delivery import Destination
from zoo.cases import CaseDefinition
from zoo.catalog import KernelFolder, find_kernel, kernel_path, kernel_paths, load_kernel
from zoo.errors import InputError, excerpt, first_line
from zoo.problems.starters import starters
from zoo.text import decode, read_file

_CASES_SHOWN, _ENTRIES_SHOWN = 12, 20
_CASE_KEYS = ("name", "state", "presets", "inputs", "outputs", "attrs")
_RULES = (
    "Write every element of every output, change no input, and keep no answer from one call for "
    "the next. One file must handle every case. It runs with no network. A CPU gives it one core."
)


def cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}\n[{len(text) - most:,} more characters]"


def kernels(workers: Destination | None) -> str:
    titles: dict[str, str] = {}
    if workers:
        with workers.connect() as (client, _):
            known = client.listed("kernels/")
            titles = {each["name"]: each["title"] for each in known if each["defined"]}
    for name, path in {} if workers else kernel_paths().items():
        try:
            if not (kernel := load_kernel(path)).program:
                titles[name] = kernel.title
        except InputError as error:
            titles[name] = f"cannot be read: {first_line(str(error))}"
    lines = (name if title == name else f"{name}: {title}" for name, title in titles.items())
    return cut("\n".join(lines), 30_000)


def problem(name: str, workers: Destination | None) -> str:
    if workers and not kernel_path(name):
        with workers.connect() as (client, _):
            found = client.get(f"kernels/{quote(name)}/")
        cases = [{key: case.get(key) for key in _CASE_KEYS} for case in found["cases"]]
        lack = "Its reference and starter files need its folder on this machine's ZOO_KERNEL_PATH."
        parts = [f"# {found['title']}", found["description"], lack, *map(json.dumps, cases)]
        return cut("\n".join(parts), 12_000)
    kernel = follow(find_kernel(name), say, may_write=True)
    reference = decode(read_file(kernel.reference_file)).rstrip()
    parts = [f"# {kernel.title}", cut(kernel.description, 4000), _RULES]
    if kernel.scratch:
        parts.append(f"As an exception, you may overwrite: {', '.join(kernel.scratch)}.")
    if kernel.forbidden:
        parts.append(f"You may not use: {', '.join(kernel.forbidden)}.")
    parts += ["## Cases", cut("\n".join(_cases(kernel.cases)), 5000)]
    parts += ["## Tolerances", cut("\n".join(_tolerances(kernel)), 1500)]
    parts += [f"## The reference, {kernel.reference_file.name}", _code(reference, 8000)]
    for starter in starters(kernel):
        text = starter.text.replace(reference, f"# All of {kernel.reference_file.name} goes here.")
        parts += [f"## Starter in {starter.language}: {starter.file_name}", _code(text, 2500)]
    return "\n\n".join(filter(None, parts))


def _code(text: str, most: int) -> str:
    return f"```\n{cut(text.rstrip(), most)}\n```"


def _cases(cases: Sequence[CaseDefinition]) -> Iterator[str]:
    presets = Counter(preset for case in cases for preset in case.presets)
    listed = ", ".join(f"{preset} ({count} cases)" for preset, count in presets.items())
    ranked = [case for case in cases if case.ranked]
    yield f"{len(ranked)} are ranked. Presets: {listed or 'none'}."
    every = (
        t for c in cases for t in (*c.signature.inputs.values(), *c.signature.outputs.values())
    )
    yield f"Their types: {', '.join(dict.fromkeys(tensor.dtype_name for tensor in every))}."
    by_size = sorted(
        ranked or cases, key=lambda c: sum(t.size for t in c.signature.inputs.values())
    )
    if len(by_size) > _CASES_SHOWN:
        yield f"These {_CASES_SHOWN} span their sizes:"
    last = len(by_size) - 1
    for index in sorted({step * last // (_CASES_SHOWN - 1) for step in range(_CASES_SHOWN)}):
        signature, data = by_size[index].signature, by_size[index].data
        inputs = [
            f"{name}={data[name]['value']}"
            if data[name]["kind"] == "constant" and not tensor.shape
            else f"{name}={tensor.dtype_name}{list(tensor.shape)}"
            for name, tensor in signature.inputs.items()
        ]
        outputs = [f"{name}={t.dtype_name}{list(t.shape)}" for name, t in signature.outputs.items()]
        attrs = f"; attrs {json.dumps(signature.attrs)}" * bool(signature.attrs)
        yield f"- {by_size[index].name}: {', '.join(inputs)} -> {', '.join(outputs)}{attrs}"


def _tolerances(kernel: KernelFolder) -> Iterator[str]:
    yield (
        "An element passes within absolute + relative * |expected| + scaled * scale. The scale is "
        "the root mean square of the expected output, or what the reference's error_scale() gives. "
        "A type that is not listed must match exactly, unless the reference has a compare()."
    )
    in_force = (
        pair for c in kernel.cases for pair in {**kernel.tolerances, **c.tolerances}.items()
    )
    for dtype, tolerance in dict.fromkeys(in_force):
        terms = (f"{term} {value:g}" for term, value in vars(tolerance).items() if value)
        yield f"- {dtype}: {', '.join(terms) or 'exact'}"


def board(kernel: str, to: Destination) -> str:
    with to.connect() as (client, public_url):
        try:
            found = client.board(kernel, "")
        except ServerError as error:
            if error.status != 404:
                raise
            # Unless the kernel is unknown.
            client.get(f"kernels/{quote(kernel)}/")
            return f"{kernel} has no results yet. evaluate times the baseline beside your code."
    score = "time_s" if found["ranks_by"] == "time" else f"{found['ranks_by']}_per_s"
    rows: list[Sequence[str]] = [("rank", "implementation", "account", score, "speedup", "")]
    for entry in found["entries"][:_ENTRIES_SHOWN]:
        numbers = (f"{entry[key]:.4g}" if entry[key] else "" for key in ("score", "speedup"))
        note = first_line(entry["reason"]) or "the baseline" * entry["is_baseline"]
        names = map(excerpt, (entry["implementation"], entry["account"]))
        rows.append((str(entry["rank"] or "-"), *names, *numbers, excerpt(note, 120)))
    head = (
        f"{kernel} on {found['device']}: {len(found['entries'])} entries. {score} is the "
        f"{found['score_is']} over the {len(found['cases'])} ranked cases, as evaluate gives it "
        "with no preset."
    )
    return "\n".join([head, *columns(rows, "<<<>><"), found["url"].replace(client.url, public_url)])
