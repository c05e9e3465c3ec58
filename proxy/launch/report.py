"""What `run` says when the program has ended. Until then the terminal is the program's, so notices wait."""

from collections import Counter

from proxy.call import Call
from proxy.commands.common import command_line
from proxy.console import failure_code, outcome, prompt_tokens
from proxy.launch.presets import Command
from replay.terminal import counted

MAX_NOTICES = 20
MAX_LISTED = 5


class Report:
    def __init__(self) -> None:
        self._notices: dict[str, None] = {}
        self._arrived = False
        self._failed = self._without_usage = 0
        self._last_failure = ""
        self._tokens: Counter[str] = Counter()
        self._calls: Counter[str] = Counter()  # by session
        self._parents: dict[str, str | None] = {}
        self._upstreams: dict[str, None] = {}

    def say(self, text: str) -> None:
        if len(self._notices) < MAX_NOTICES:
            self._notices[text] = None

    def observe(self, call: Call) -> None:
        self._arrived |= call.recorded or call.method not in ("GET", "HEAD", "OPTIONS")
        if not call.receipt:
            return
        self._calls[call.session] += 1
        self._parents.setdefault(call.session, call.parent_session)
        self._upstreams[call.route.upstream.shown] = None
        if call.tunnelled:
            self.say("A WebSocket was relayed, and what passed through it is not recorded.")
        elif failure_code(call):
            self._failed += 1
            self._last_failure = outcome(call)
        elif call.api.is_step and not (call.reply and call.reply.usage):
            self._without_usage += 1
        self._tokens.update((call.reply.usage if call.reply else None) or {})

    def lines(self, command: Command, code: int, directory: str | None, of_cassette: list[str] | None) -> list[str]:
        """A cassette tells in its own lines what became of the calls."""
        lines = list(self._notices)
        if not self._arrived:
            lines += _nothing_arrived(command, code)
        lines += of_cassette or []
        if not self._calls:
            return lines
        if of_cassette is None:
            sessions = f" in {len(self._calls):,} sessions" if len(self._calls) > 1 else ""
            upstreams = ", ".join([url for url in self._upstreams if f"{url}/v1" not in self._upstreams][:MAX_LISTED])
            lines.append(f"Recorded {counted(self._calls.total(), 'call')} to {upstreams}{sessions}.")
        if self._failed:
            lines.append(f"  Failed:  {counted(self._failed, 'call')}; the last: {self._last_failure}")
        lines.append(f"  Tokens:  {self._token_line()}")
        if of_cassette is None:
            for index, words in enumerate(self._next_commands()):
                lines.append(f"  {'' if index else 'Next:':8} {command_line(words, directory)}")
        return lines

    def _next_commands(self) -> list[list[str]]:
        roots = [name for name, _ in self._calls.most_common() if self._parents[name] not in self._calls]
        commands = [["explain", name] for name in roots[:MAX_LISTED] if not name.startswith("-")]
        return [*commands, ["sessions"]] if len(commands) < len(self._calls) else commands

    def _token_line(self) -> str:
        tokens = self._tokens
        if not tokens:
            return "not reported by the upstream"
        prompt = prompt_tokens(dict(tokens))
        known = prompt and "cacheReadTokens" in tokens
        cache = f"{tokens['cacheReadTokens'] / prompt:.0%} from the cache" if known else "cache use not reported"
        missing = f"; {counted(self._without_usage, 'call')} reported none" if self._without_usage else ""
        return f"{prompt:,} in ({cache}), {tokens['outputTokens']:,} out{missing}"


def _nothing_arrived(command: Command, code: int) -> list[str]:
    cause = f"exited with code {code}, perhaps before its first call" if code else "made none, or sent them elsewhere"
    lines = [f"{command.preset.title} {cause}.", *command.hint.splitlines()]
    return ["No call arrived, so nothing was recorded.", *(f"  {line}" for line in lines)]
