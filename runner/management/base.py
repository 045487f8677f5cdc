"""The Django shell round a plain command module."""

import sys
from argparse import ArgumentParser, Namespace
from contextlib import AbstractContextManager
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand
from django.utils.module_loading import import_string

from runner.cli.command import CommandModule, execute
from runner.upload.delivery import LocalServerAddress
from zoo.paths import DJANGO_FLAGS


def command_of(module: CommandModule) -> type[BaseCommand]:
    class Command(BaseCommand):
        help = module.__doc__ or ""
        # The checks import every page and route, which these commands never use.
        requires_system_checks = []
        suppressed_base_arguments = DJANGO_FLAGS

        def add_arguments(self, parser: ArgumentParser) -> None:
            module.add_arguments(parser)

        def handle(self, *args: Any, **options: Any) -> None:
            if status := execute(module, Namespace(**options | {"local_server": _local_server})):
                sys.exit(status)

    return Command


def _local_server() -> AbstractContextManager[LocalServerAddress]:
    # Named in the settings, because the runner may not import the leaderboard.
    server: AbstractContextManager[LocalServerAddress] = import_string(settings.ZOO_LOCAL_SERVER)()
    return server
