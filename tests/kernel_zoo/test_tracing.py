"""`kernel_zoo.trace`, and putting kernels back in a model."""

import subprocess
import sys
from importlib.util import find_spec

import pytest

from tests.conftest import ROOT
from tests.runner.pytorch.emulating import each_check_in

needs_torch = pytest.mark.skipif(not find_spec("torch"), reason="install requirements/torch.txt")

test_that = needs_torch(each_check_in("tracing_checks", __package__))


def test_importing_the_package_imports_no_pytorch():
    code = "import sys, kernel_zoo; print({'torch', 'zoo', 'runner'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True) == "set()\n"
