import atexit
from contextlib import ExitStack

from tests.runner.devices.pretend_gpu import pretend_gpu

until_exit = ExitStack()
atexit.register(until_exit.close)
until_exit.enter_context(pretend_gpu())
