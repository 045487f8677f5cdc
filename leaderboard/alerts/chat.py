"""Sending a message to Slack, Teams, Discord or a mail server, through Apprise.

Apprise is imported only where it is used, as that takes longer than many a command.
"""

import logging
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import parse_qs, urlsplit

from django.core.exceptions import ValidationError
from django.core.validators import URLValidator

from zoo import markdown
from zoo.errors import excerpt

if TYPE_CHECKING:
    from apprise import NotifyBase

# Discord takes 2,000 characters.
_LONGEST_MESSAGE = 1900
# Apprise would sleep for as long as a service's rate limit asks, and hold up the other chores.
_LIMIT_S = 15
# Mentions, links, and an Adaptive Card's functions. No escape stops all of these, so a zero-width
# space breaks them up.
_ACTIVE = re.compile(r"@|:(?=//)|\{(?=\{)|(?<=www)\.", re.IGNORECASE)
_DISCORD_MARKUP = re.compile(r"[\\*_~`|\[\]<>#:]")
_BARE_AMPERSAND = re.compile(r"&amp;(?!\w+;)")
# Discord gives out more forms of an address than the one that Apprise knows.
_DISCORD = re.compile(r"^https://(?:canary\.|ptb\.)?discord(?:app)?\.com/api(?:/v\d+)?/", re.I)
# Hosts that have no use for signed JSON, and what an address for their service looks like.
_CHAT_HOSTS = {
    r"slack(-gov)?\.com": ("Slack", "https://hooks.slack.com/services/T.../B.../..."),
    r"discord(app)?\.(com|gg)": ("Discord", "https://discord.com/api/webhooks/ID/TOKEN"),
    r"webhook\.office\.com|teams\.microsoft\.com|logic\.azure\.\w+|powerplatform\.com": (
        "Teams",
        "https://.../workflows/.../triggers/manual/paths/invoke?...&sig=...",
    ),
}


# Makes a service show a text as it is. All that an uploader has chosen must pass through it.
Escape = Callable[[str], str]


class Message(NamedTuple):
    title: str
    address: str
    # The most important first, as the last may not fit.
    lines: list[str]


def _inert(text: str) -> str:
    return _ACTIVE.sub("\\g<0>\u200b", text)


@dataclass(frozen=True)
class _Service:
    name: str
    # Apprise's module and class, and the schemes of its own addresses for the service.
    plugin: tuple[str, str]
    schemes: tuple[str, ...]
    escape: Escape
    # What Apprise is told that the text is. It passes on unchanged a text of no stated format.
    body_format: str | None = None
    line_break: str = "\n"
    link: str = "{0}"

    def takes(self, url: str) -> bool:
        if not is_http(url):
            return url.partition("://")[0].lower() in self.schemes
        module, name = self.plugin
        return bool(getattr(import_module(f"apprise.plugins.{module}"), name).parse_native_url(url))


_MAIL = _Service("e-mail", ("email", "NotifyEmail"), ("mailto", "mailtos"), str, "text")
_SERVICES = (
    # Apprise escapes Slack's & < and >, and turns its markup off.
    _Service("Slack", ("slack", "NotifySlack"), ("slack",), _inert, "text"),
    _Service(
        "Teams",
        ("workflows", "NotifyWorkflows"),
        ("workflow", "workflows"),
        # Some of its clients show an entity as it is written.
        lambda text: _BARE_AMPERSAND.sub("&", markdown.escape(_inert(text))),
        line_break="\n\n",
        link="[{0}]({0})",
    ),
    _Service(
        "Discord",
        ("discord", "NotifyDiscord"),
        ("discord",),
        lambda text: _DISCORD_MARKUP.sub(r"\\\g<0>", _inert(text)),
    ),
    _MAIL,
)


def is_http(url: str) -> bool:
    return url.lower().startswith(("http://", "https://"))


def service_of(url: str) -> str | None:
    return service.name if (service := _find(url)) else None


def validate_address(url: str) -> None:
    if not (service := _find(url)):
        URLValidator(schemes=["http", "https"])(url)
        _refuse_part_of_a_chat_address(url)
    elif not _open(url) or (service is _MAIL and not _recipients(url)):
        raise ValidationError(f"This is not a whole address for {service.name}.")


def _refuse_part_of_a_chat_address(url: str) -> None:
    """It would pass for a receiver of one's own, and every post to it would fail."""
    parts = urlsplit(url)
    # A whole address of an Azure workflow with another trigger, which may well read the JSON.
    if "sig" in parse_qs(parts.query):
        return
    for hosts, (name, example) in _CHAT_HOSTS.items():
        if re.fullmatch(rf"(.+\.)?({hosts})", parts.hostname or ""):
            raise ValidationError(f"This is not a whole address for {name}. One is like {example}")


def shorten(url: str) -> str:
    """Enough to tell addresses apart. The whole is a secret with most services."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return "not an address"
    host = parts.netloc.rpartition("@")[2]
    if parts.scheme in _MAIL.schemes:
        return excerpt(f"e-mail to {', '.join(_recipients(url)) or 'nobody'}")
    if not is_http(url):
        return f"{parts.scheme}://…{parts.path.rstrip('/')[-4:]}"
    # The paths of Teams all end alike.
    path = parts.path.rstrip("/").removesuffix("/triggers/manual/paths/invoke")
    return f"{host}/…{path[-4:].lstrip('/')}" if path else host


def send(url: str, write: Callable[[Escape], Message]) -> str:
    """What went wrong, or nothing."""
    from apprise import Apprise

    if not ((service := _find(url)) and (plugin := _open(url))):
        return "the address is not whole"
    title, address, lines = write(service.escape)
    lines = [service.link.format(address), *lines]
    while len(service.line_break.join([title, *lines])) > _LONGEST_MESSAGE:
        lines.pop()
    causes: list[str] = []

    def note_cause(*_: object) -> None:
        """Apprise logs a wrong password as a "Connection error", while it handles the real one."""
        # A chat service's exception would hold its secret address.
        if service is _MAIL and isinstance(error := sys.exception(), OSError):
            causes.append(str(error))

    result = Apprise(plugin, log_callback=note_cause, log_level=logging.WARNING).notify(
        service.line_break.join(lines), title, "failure", service.body_format, timeout=_LIMIT_S
    )
    if result:
        return ""
    logged = " ".join(entry.message for entry in result.logs()) or "not delivered"
    return excerpt(": ".join([logged, *causes[:1]]), 200)


def _find(url: str) -> _Service | None:
    return next((service for service in _SERVICES if service.takes(_for_apprise(url))), None)


def _for_apprise(url: str) -> str:
    return _DISCORD.sub("https://discord.com/api/", url)


def _recipients(url: str) -> list[str]:
    return [address for _, address in getattr(_open(url), "targets", ())]


def _open(url: str) -> "NotifyBase | None":
    from apprise import Apprise, AppriseAsset

    # With no image, which each reader's client would fetch from Apprise's site.
    asset = AppriseAsset(
        app_id="Kernel Zoo", http_redirects=False, image_url_mask="", image_url_logo=""
    )
    plugin = Apprise.instantiate(_for_apprise(url), asset)
    # Apprise drops this parameter. Its own, `thread`, would also turn the message into an embed.
    if plugin and _DISCORD.match(url) and (given := parse_qs(urlsplit(url).query).get("thread_id")):
        vars(plugin)["thread_id"] = given[0]
    return plugin
