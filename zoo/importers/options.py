"""What a user may say about a file, the same on the command line, over REST and in the browser."""

import re
from dataclasses import dataclass, replace
from datetime import datetime

from zoo.results import Submission

_KERNEL_ID = re.compile(r"[A-Za-z0-9._-]+(/[A-Za-z0-9._-]+)*")


@dataclass(frozen=True, kw_only=True)
class Options:
    """Each value that is given replaces what the file says."""

    kernel: str | None = None
    implementation: str | None = None
    device: str | None = None
    metric: str | None = None
    commit: str | None = None
    branch: str | None = None
    timing: str | None = None
    ran_at: datetime | None = None

    def apply(self, submission: Submission) -> Submission:
        implementation, device, commit = (
            submission.implementation,
            submission.device,
            submission.commit,
        )
        return replace(
            submission,
            kernel_id=self.kernel or submission.kernel_id,
            implementation=replace(implementation, name=self.implementation or implementation.name),
            device=replace(device, name=self.device or device.name),
            commit=replace(
                commit, id=self.commit or commit.id, branch=self.branch or commit.branch
            ),
            timing=self.timing or submission.timing,
            ran_at=self.ran_at or submission.ran_at,
        )
