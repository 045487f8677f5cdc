"""An exported package's own README, and the same choices for the terminal."""

from collections.abc import Iterator, Sequence

from runner.exporting.choosing import TRAINING, Choice
from runner.exporting.package import Exported
from zoo import markdown
from zoo.software import software_of

_TITLES = ("Case", "Device", "Winner", "Account", "Gain", "Trust", "Tuned values", "Submission")
_INTRODUCTION = """\
# {name}

```python
import {name}

{example}
print({name}.stats())  # by kernel: hits, fallbacks and their reasons
```

Each function takes its kernel's inputs by position and its attrs by keyword, and returns the
outputs. A winner runs only on the device model, dtypes, strides and shapes on which it was checked,
and under autograd only where "with backward" stands below. Every other call goes to the reference.

The package needs NumPy, and whatever its kernels import. A `.cpp` or `.cu` winner is built at its
first call, with `c++` or nvcc. One that cannot run gives a warning, and the reference takes over.

A gain is the baseline's time over the winner's, on that case alone. Where the case has a backward
pass, PyTorch's code was timed under autograd, so the gain in inference may differ. On a CPU both
had one thread, and a `.cpp` winner has only one here too.
"""


def readme(name: str, kernels: Sequence[Exported], server_url: str) -> str:
    is_traced = any(each.kernel.traced_device for each in kernels)
    example = (
        f"{name}.apply(model)  # and {name}.undo(model)"
        if is_traced
        else f"{name}.{kernels[0].usage}"
    )
    parts = [_INTRODUCTION.format(name=name, example=example)]
    for each in kernels:
        parts += [f"## {markdown.escape(each.usage)}\n", *_section(each, server_url)]
    return "\n".join(parts)


def _section(exported: Exported, server_url: str) -> Iterator[str]:
    choices = exported.choices
    if choices:
        yield markdown.table(_TITLES, [title == "Gain" for title in _TITLES], map(row, choices))
    runs = {choice.submission_id: choice.run for choice in choices}
    for number, run in runs.items():
        versions = (" ".join(pair) for pair in software_of(run.environment).items())
        facts = markdown.escape(", ".join([f"{run.ran_at:%Y-%m-%d}", *versions]))
        yield f"[Submission {number}]({server_url}/submissions/{number}/): {facts}\n"
    if others := exported.cases_without_winner:
        yield f"The reference takes these cases: {markdown.escape(', '.join(others))}.\n"


def row(choice: Choice, most_names: int | None = None) -> list[str]:
    case, entry = choice.call.forward[0], choice.entry
    tuned = choice.tuned.get(case.name, {})
    return [
        ", ".join(each.name for each in choice.call.forward[:most_names])
        + ", with backward" * (choice.mode == TRAINING),
        choice.run.device.name,
        entry["implementation"],
        entry["account"],
        f"{choice.speedup:.2f}×",
        entry["trust"],
        " ".join(f"{name}={value}" for name, value in tuned.items()),
        str(choice.submission_id),
    ]
