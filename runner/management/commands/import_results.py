from runner.cli import import_results
from runner.management.base import ShellCommand


class Command(ShellCommand):
    help = (
        "Upload results from nvbench, benchdnn, TVM, Google Benchmark, pytest-benchmark, Triton "
        "or Kernel Zoo itself."
    )
    module = import_results
