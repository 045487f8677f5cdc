"""The name of this CPU's model, which its boards go by."""

import platform
import re
from contextlib import suppress
from pathlib import Path


def cpu_name() -> str:
    with suppress(OSError):
        if found := re.search(r"^model name\s*:(.*\S)", Path("/proc/cpuinfo").read_text(), re.M):
            return " ".join(re.sub(r"\((R|TM|tm)\)", "", found[1]).split())
    return f"{platform.processor() or platform.machine()} CPU"
