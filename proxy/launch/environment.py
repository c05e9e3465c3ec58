"""Hands the proxy's addresses to a program, through variables and flags that last for one run."""

import os
import shutil
from collections.abc import Iterator
from copy import deepcopy
from pathlib import Path

from folding.jsonvalue import JsonObject, dumps
from folding.layout import replace_file
from proxy.launch.formats import Key, put
from proxy.launch.plan import Endpoint, Plan
from proxy.launch.presets import Source
from proxy.launch.sources import Settings, setting_name


def redirect(plan: Plan, addresses: dict[Key, str], scratch: Path) -> tuple[list[str], dict[str, str]]:
    """The program's arguments and variables. Files that they name are put in `scratch`."""
    settings = plan.settings
    arguments, environment = list(settings.arguments), settings.preset.environment | dict(settings.environment)
    overrides: dict[Key, str] = {}
    for endpoint in plan.endpoints:
        key, found, address = endpoint.key, endpoint.found, addresses[endpoint.key]
        if key[0] == "env":
            environment[str(key[1])] = address
        if found and found.layer.source.flag and not found.layer.source.format:
            for flag in settings.flags(found.layer.source.flag):
                arguments[flag.end - 1] = arguments[flag.end - 1].removesuffix(flag.value) + address
        overrides |= dict.fromkeys(_keys_to_override(settings, endpoint), address)
    channel = next((source for source in settings.preset.sources if source.writes), None)
    if channel and overrides:
        if channel.format in ("assignments", "variables"):
            _add_assignments(settings, channel, overrides, arguments)
        else:
            _add_document(settings, channel, overrides, scratch, arguments, environment)
    _keep_loopback_direct(environment)
    return arguments, environment


def _keys_to_override(settings: Settings, endpoint: Endpoint) -> Iterator[Key]:
    """The settings that neither a variable nor an edited flag would change."""
    key, found, ranks = endpoint.key, endpoint.found, settings.preset.sources
    if key[0] == "env":
        if found and found.key == key and any(lower.shell for lower in ranks[: ranks.index(found.layer.source)]):
            yield key  # its source outranks the variable
    elif not str(key[0]).startswith("-"):
        yield key
    if found and not endpoint.route:
        for pattern in settings.preset.copies:
            yield from (copy.key for copy in settings.find(pattern) if copy.value == found.value)


def _add_assignments(settings: Settings, channel: Source, overrides: dict[Key, str], arguments: list[str]) -> None:
    """Right after the user's own, since those given to a subcommand can hide those given before it."""
    own = settings.flags(channel.flag)
    hidden = None if own else settings.first([channel.assigns])
    items = list(map(str, hidden.value)) if hidden else []
    items += [f"{setting_name(key)}={address}" for key, address in overrides.items()]
    at = own[-1].end if own else 0
    arguments[at:at] = [word for item in items for word in (channel.flag.split("|")[0], item)]


def _add_document(
    settings: Settings,
    channel: Source,
    overrides: dict[Key, str],
    scratch: Path,
    arguments: list[str],
    environment: dict[str, str],
) -> None:
    """What the user had in that place is kept."""
    document: JsonObject = next((deepcopy(layer.document) for layer in settings.layers if layer.source is channel), {})
    if whole := settings.first([settings.preset.whole]):
        document[settings.preset.whole] = deepcopy(whole.value)
    for key, address in overrides.items():
        put(document, key, address)
    if channel.variable and not channel.file:
        environment[channel.variable] = dumps(document).decode()
        return
    path = scratch / "settings.json"  # not on the command line, where others could read a key in it
    replace_file(path, dumps(document))
    for original in settings.paths(channel):
        for name in channel.beside:
            if os.path.isfile(neighbour := original.with_name(name)):
                shutil.copy(neighbour, scratch)
    if channel.variable:
        environment[channel.variable] = str(path)
    else:
        for flag in reversed(settings.flags(channel.flag)):
            del arguments[flag.start : flag.end]
        arguments[:0] = [channel.flag, str(path)]


def _keep_loopback_direct(environment: dict[str, str]) -> None:
    """Else a company's proxy would get the calls, in the clear, and could not bring them back here."""
    if any(value and name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name, value in environment.items()):
        either = environment.get("no_proxy") or environment.get("NO_PROXY")
        for name in ("NO_PROXY",) if os.name == "nt" else ("NO_PROXY", "no_proxy"):
            hosts = environment.get(name) or either
            environment[name] = hosts if hosts == "*" else ",".join(filter(None, [hosts, "127.0.0.1"]))
