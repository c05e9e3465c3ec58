"""Decides where each of a program's base URLs leads.

The rule: a call ends where it would have ended without llmfold, unless the user says otherwise. Where that
place is not certain, nothing is guessed.
"""

from dataclasses import dataclass, field

from folding.errors import LlmfoldError
from proxy.checks import check_base_url
from proxy.launch.formats import Key
from proxy.launch.keys import Basis
from proxy.launch.presets import Route
from proxy.launch.sources import Found, Settings
from proxy.settings import variable_for

ASK = "Name the server with `llmfold run --upstream URL`"


@dataclass(eq=False)
class Endpoint:
    """One setting that we point at the proxy."""

    provider: str
    key: Key
    route: Route | None  # None for a provider that the user defined
    found: Found | None  # the user's own URL
    url: str | None = None  # None leaves the setting alone
    suffix: str | None = None  # our address's ending; None keeps the paths that `url` would have got
    basis: Basis = "own"
    login: dict[str, str] | None = None
    only_key: str | None = None  # the one key that is known to belong to `url`
    needs_vendor_key: bool = False
    refusal: str | None = None  # why calls are turned away


@dataclass
class Plan:
    settings: Settings
    endpoints: list[Endpoint]
    flagged: bool  # by --upstream
    notes: list[str] = field(default_factory=list)


def make_plan(settings: Settings, flag: str | None, configured: str | None) -> Plan:
    """`flag` is --upstream, and `configured` is the upstream in llmfold's own variable or config file."""
    preset = settings.preset
    selector = settings.first(preset.selectors)
    selected = str(selector.value).partition("/")[0] if selector else preset.main
    plan = Plan(settings, _endpoints(settings, selected), bool(flag))
    if preset.name == "default" or not (preset.urls or selected in preset.routes):
        selected = None
    taken = _taken_by_flag(plan, selected) if flag else []
    for endpoint in plan.endpoints:
        in_use = selected in (None, endpoint.provider)
        if endpoint in taken:
            _send_to(endpoint, flag, plan, selected)
        elif endpoint.found:
            _follow(endpoint, endpoint.found, plan, in_use=in_use)
        else:
            _fall_back(endpoint, plan, configured if in_use and not flag else None, selected)
    _check_usable([endpoint for endpoint in plan.endpoints if selected in (None, endpoint.provider)], plan, selected)
    plan.endpoints = [endpoint for endpoint in plan.endpoints if endpoint.url]
    return plan


def _endpoints(settings: Settings, selected: str | None) -> list[Endpoint]:
    preset, endpoints = settings.preset, []
    for name, route in preset.routes.items():
        own_keys = [route.setting] if route.setting else [f"env.{variable}" for variable in route.variables]
        if route.only_if_set and not settings.first(own_keys):
            continue
        for key in own_keys:
            keys = route.keys or [key, *own_keys]
            found, sure = settings.first(keys), settings.first(keys, sure=True)
            if found and found.layer.doubtful:  # it does not matter if both readings agree
                otherwise = settings.text(sure) if sure else route.vendor or ""
                found = sure if _same_server(settings.text(found), otherwise) else found
            path = tuple(key.split("."))
            endpoint = Endpoint(name, found.key if found and route.in_place else path, route, found)
            if found and not route.keys and key == own_keys[0] and found.key != path:
                endpoint.basis = "borrowed"  # the official SDK reads only this variable, and would call the vendor
            endpoints.append(endpoint)
    for pattern in preset.urls:
        at = pattern.split(".").index("*")
        endpoints += [Endpoint(str(found.key[at]), found.key, None, found) for found in settings.find(pattern)]
    if preset.built_in and selected and all(endpoint.provider != selected for endpoint in endpoints):
        key_path = tuple(selected if step == "*" else step for step in preset.urls[0].split("."))
        endpoints.append(Endpoint(selected, key_path, Route(vendor=preset.built_in.get(selected)), None))
    return endpoints


def _same_server(url: str, other: str) -> bool:
    return url.rstrip("/").removesuffix("/v1") == other.rstrip("/").removesuffix("/v1")


def _taken_by_flag(plan: Plan, selected: str | None) -> list[Endpoint]:
    """--upstream replaces the provider in use. If that is unknown, it also serves those with no URL of their own."""
    settings, endpoints = plan.settings, plan.endpoints
    if selected:
        taken = [endpoint for endpoint in endpoints if endpoint.provider == selected]
    else:
        doubted = {endpoint.provider for endpoint in endpoints if endpoint.found and endpoint.found.layer.doubtful}
        names = {"openai", *(doubted if len(doubted) == 1 else ())}
        taken = [each for each in endpoints if each.provider in names or not each.found or not each.route]
    title = settings.preset.title
    if not taken:
        raise LlmfoldError(f"--upstream cannot replace {title}'s provider {selected!r}, which has no base URL to set.")
    if len({settings.text(each.found) for each in taken if each.found and not each.route}) > 1:
        raise LlmfoldError(
            f"{title} has several providers, and --upstream would get the keys of all. "
            "Leave it out, and each keeps its own server."
        )
    return taken


def _send_to(endpoint: Endpoint, url: str | None, plan: Plan, selected: str | None) -> None:
    route = endpoint.route or plan.settings.preset.routes.get(endpoint.provider) or Route()
    endpoint.url, endpoint.suffix = url, route.suffix
    meant = selected or ("openai" if all(each.route for each in plan.endpoints) else None)
    endpoint.basis = "named" if endpoint.provider == meant or endpoint.found else "borrowed"


def _follow(endpoint: Endpoint, found: Found, plan: Plan, *, in_use: bool) -> None:
    title = plan.settings.preset.title
    if found.layer.doubtful:
        doubt = f"llmfold cannot tell whether {title.replace('The ', 'the ')} will use {found.where}"
        if in_use and not plan.flagged:
            export = ", or export that variable" if found.layer.source.format == "dotenv" else ""
            raise LlmfoldError(f"Not started: {doubt}. {ASK}{export}.")
        plan.notes.append(f"Calls to {endpoint.provider} are not recorded: {doubt}.")
        return
    text = plan.settings.text(found)
    try:
        if "{" in text or "$" in text:
            raise ValueError("has a placeholder that llmfold cannot fill")
        endpoint.url = check_base_url(text)
    except ValueError as error:
        if in_use and endpoint.route:
            raise LlmfoldError(f"{found.where}: {error}.") from None
        plan.notes.append(f"Calls to {endpoint.provider} are not recorded: {found.where} {error}.")
    if plan.flagged and plan.settings.preset.name == "default":
        plan.notes.append(f"Calls to {endpoint.provider} follow {found.where}, not --upstream.")


def _fall_back(endpoint: Endpoint, plan: Plan, configured: str | None, selected: str | None) -> None:
    """The user has given this provider no URL."""
    settings, route = plan.settings, endpoint.route or Route()
    ignored = settings.first([f"env.{route.ignored['variable']}"]) if route.ignored else None
    if ignored and configured is None and _same_server(settings.text(ignored), route.vendor or ""):
        ignored = None
    if rival := settings.first(route.unless):
        plan.notes.append(f"Calls to {endpoint.provider} itself are not recorded, since {rival.where} is set.")
    elif route.ignored and ignored:
        _follow(endpoint, ignored, plan, in_use=False)
        key = settings.first([f"env.{name}" for name in route.ignored["keys"]])
        endpoint.login, endpoint.only_key = route.login, str(key.value) if key else ""
    elif configured and (
        settings.environment.get(variable_for("upstream"))
        or (settings.preset.name, endpoint.provider) == ("default", "openai")
    ):
        _send_to(endpoint, configured, plan, selected)
    elif configured and not _same_server(configured, route.vendor or ""):
        endpoint.url, endpoint.suffix = route.vendor, None if route.suffix else ""
        endpoint.refusal = (
            f"llmfold's config names an upstream, which may not be meant to get the key for {endpoint.provider}. {ASK}."
        )
    else:
        endpoint.url, endpoint.basis, endpoint.login = route.vendor, "guessed", route.login
        endpoint.suffix = None if route.suffix else ""
        if route.weakest:
            endpoint.key = ("env", route.weakest)
        endpoint.needs_vendor_key = route.needs_vendor_key


def _check_usable(in_use: list[Endpoint], plan: Plan, selected: str | None) -> None:
    if not in_use or any(endpoint.found or (endpoint.url and not endpoint.refusal) for endpoint in in_use):
        return
    unknown = f"llmfold cannot tell which server {plan.settings.preset.title} uses for {selected}. {ASK}."
    raise LlmfoldError(f"Not started: {in_use[0].refusal or unknown}")
