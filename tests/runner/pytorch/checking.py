"""The child's side of `each_check_in`."""

import json
import traceback

import torch


def run_checks(names):
    """Prints the traceback of each function `check_*` among a script's globals, or null."""
    faults = {}
    for name in [name for name in names if name.startswith("check_")]:
        torch.manual_seed(0)
        try:
            faults[name] = names[name]()
        except BaseException:
            faults[name] = traceback.format_exc()
    print(json.dumps(faults))
