#!/usr/bin/env python3
"""Kernel Zoo's commands. The installed `kernel-zoo` script is the same."""

import os
import sys

if __name__ == "__main__":
    try:
        from pathlib import Path

        # After `make setup` this works without activating .venv, unless another one is active.
        own_python = Path(__file__).resolve().parent / ".venv" / "bin" / "python"
        if sys.prefix == sys.base_prefix and own_python.exists():
            os.execv(own_python, [str(own_python), *sys.argv])

        from leaderboard.site.manage import main
    except KeyboardInterrupt:
        sys.exit(130)

    main()
