"""The analysis of one session, which can be refreshed as the session grows."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from folding.apis import Message, Part, Tool
from folding.apis.view import text_of
from folding.errors import DamagedError, LlmfoldError
from folding.jsonvalue import Json, JsonObject
from folding.reader import Session, StoredCall, reading
from replay.analysis.context import Context, Contexts, seconds
from replay.analysis.memory import collector_paused
from replay.analysis.model import SOURCE_NAMES, Call, Changes, Source, SourceShare, Thread, Totals, added_up
from replay.analysis.origins import Origins
from replay.analysis.parents import Link, Parents
from replay.analysis.pieces import Piece, preview, respaced
from replay.analysis.prices import Prices, cost_of, tokens_in
from replay.analysis.replies import describe, outcome_of, pair_results, reply_facts, run_of
from replay.analysis.sizes import measure, turn_of
from replay.analysis.sources import SUMMARY, classify
from replay.analysis.threads import Threads, prompt_of, purpose_of, spawner
from replay.tables import calls_named
from replay.terminal import counted

Progress = Callable[[list[StoredCall]], Iterable[StoredCall]]

_RECENT = 16


class Entry(NamedTuple):
    """A message of a request, with the source and category of each of its parts."""

    path: str
    value: Json
    message: Message
    sources: list[tuple[Source, str]]


class Analysis:
    def __init__(self, session: Session, prices: Prices | None = None, progress: Progress = iter) -> None:
        self.session = session
        self.prices = prices or Prices()
        self._contexts = Contexts(session)
        self._start_over()
        with collector_paused():
            self._read_on(progress)

    def _start_over(self) -> None:
        self.calls: list[Call] = []
        self.threads: list[Thread] = []
        self.contexts: dict[int, Context] = {}  # of the steps, by seq
        self.siblings: dict[int, Context] = {}  # for a thread's first call, the last call of the same agent
        self._by_seq: dict[int, Call] = {}
        self._awaited: list[StoredCall] = []
        self._queued: dict[str, Call] = {}
        self._steps: list[Context] = []
        self._parents, self._threads, self._origins = Parents(), Threads(), Origins()

    def refresh(self) -> list[Call]:
        """Read what was recorded since, and return the calls that are new or changed."""
        self.session.refresh()
        answered = [stored for stored in self._awaited if stored.response]
        if not answered and len(self.calls) == len(self.session.calls):
            return []
        before = {call.seq: _state(call) for call in self.calls}
        if any(self._came_too_late(stored) for stored in answered):
            before = {}
            self._start_over()
        self._read_on(iter)
        return [call for call in self.calls if before.get(call.seq) != _state(call)]

    def _came_too_late(self, stored: StoredCall) -> bool:
        """Later calls were placed without knowing this reply."""
        context, reply_id = self.contexts.get(stored.seq), (stored.response or {}).get("id")
        later = (other for other in self._steps if other.head.previous_id == reply_id)
        return bool(context and (context.children or (reply_id and any(later))))

    def _read_on(self, progress: Progress) -> None:
        awaited, self._awaited = self._awaited, []
        for stored in awaited:
            self._answer(stored)
        for stored in progress(self.session.calls[len(self.calls) :]):
            self._add(stored)
            self._answer(stored)
        self.threads = self._threads.arrange(self._steps)

    def _add(self, stored: StoredCall) -> None:
        row, api = stored.request, stored.api
        call = Call(
            stored.seq, row["at"], api.name, row.get("model"), False, row["messageCount"], did="no reply recorded"
        )
        self.calls.append(call)
        self._by_seq[call.seq] = call
        if not api.is_step or "body" in stored.wire:
            call.did = _route(stored)
            return
        try:
            with reading(stored):
                context = self._contexts.read(stored, call)
        except DamagedError as error:
            call.damage = str(error)
            return
        self._link(context, self._parents.find(context) or self._quoted_summary(context))
        self._parents.add(context)
        self.contexts[call.seq] = context
        self._steps.append(context)

    def _link(self, context: Context, link: Link | None) -> None:
        call, length = context.call, context.history.length
        call.step, call.message_count = True, length
        if link:
            context.parent, call.changes, context.continues, context.compacted = link
            call.parent = link.parent.call.seq
            link.parent.children.append(context)
        else:
            call.changes = Changes(new=((0, length),) if length else ())
            if sibling := self._parents.sibling(context):
                self.siblings[call.seq] = sibling
        measure(context)
        self._origins.add(context)
        call.prompt, call.purpose = prompt_of(context), purpose_of(context)
        if call.purpose and link:
            call.prompt = None
        forks = link and context.is_sub_agent and link.parent.agent != context.agent
        if (forks or not link) and not call.purpose:
            context.spawned_by = spawner(context, self._steps[-_RECENT * 4 :])
        pair_results(context)

    def _quoted_summary(self, context: Context) -> Link | None:
        """An unmarked compaction: a shorter history of the same agent that quotes a reply to the longer one."""
        peer = self._parents.sibling(context)
        if peer is None or context.on_server or peer.history.length <= context.history.length:
            return None
        replies = [_said(other) for other in self._steps[-3:] if other.call.seq >= peer.call.seq]
        quotes = [said[len(said) // 2 - 20 :][:40] for said in map(str.strip, replies) if len(said) >= 40]
        for index in range(min(context.history.length, _RECENT) if quotes else 0):
            piece = context.history.at(index)
            if piece.role == "user" and piece.ref:
                text = "".join(part.text for part in self.entry(context.call.seq, index, context).message.parts)
                if any(quote in text for quote in quotes):
                    facts = (
                        f._replace(source="injected", category=SUMMARY) if f.source == "user" else f
                        for f in piece.facts
                    )
                    piece.facts = tuple(facts)
                    return Link(peer, context.changes_from(peer), compacted=True)
        return None

    def _answer(self, stored: StoredCall) -> None:
        response, call = stored.response, self._by_seq[stored.seq]
        if response is None:
            self._awaited.append(stored)
            return
        call.outcome, call.ms = outcome_of(response), response["ms"] if type(response.get("ms")) is int else None
        call.did = describe(response)
        if not stored.api.is_step:
            call.did = f"{_route(stored)}: {call.did}" if call.failed else _route(stored)
        self._charge(call, stored, response, response.get("usage"))
        reply_id = text_of(response.get("id"))
        if response.get("storedUsage") and (queued := self._queued.pop(reply_id, None)):
            self._charge(queued, self.session.call(queued.seq), response, response["storedUsage"])
        elif stored.api.is_step and reply_id and not response.get("usage"):
            self._queued[reply_id] = call  # a background call, whose usage comes with a later GET
        if context := self.contexts.get(call.seq):
            context.reply, call.said = reply_facts(response), preview(_said(context))
            for fact in context.reply:
                if fact.kind == "tool-call":
                    call.tool_runs.append(run_of(fact, call.seq))
                    self._contexts.pieces(stored).name_tool(fact.call_id, fact.category)
            self._parents.add_reply(context)

    def _charge(self, call: Call, stored: StoredCall, response: JsonObject, usage: Json) -> None:
        call.tokens = tokens_in(usage)
        rates = self.prices.rates(stored.request, response, call.tokens, seconds(call.at)) if usage else None
        call.cost = cost_of(response, call.tokens, rates)
        if context := self.contexts.get(call.seq):
            context.rates = rates

    def call(self, seq: int) -> Call:
        return self._by_seq[self.session.call(seq).seq]

    def context(self, seq: int) -> Context:
        call = self.call(seq)
        if call.damage:
            raise DamagedError(call.damage)
        if not call.step:
            raise LlmfoldError(f"Call {seq} ({_route(self.session.call(seq))}) is no step of a conversation.")
        return self.contexts[seq]

    def by_model(self) -> dict[str | None, list[Call]]:
        found: dict[str | None, list[Call]] = {}
        for call in self.calls:
            found.setdefault(call.model, []).append(call)
        return found

    @property
    def problems(self) -> list[str]:
        """What could not be read, or was never stored."""
        lost = [f"{counted(count, 'call')} could not be stored"] if (count := self.session.lost_calls) else []
        by_cause: dict[str, list[int]] = {}
        for call in self.calls:
            if call.damage:
                by_cause.setdefault(call.damage.removeprefix(f"call {call.seq}: "), []).append(call.seq)
        damaged = [f"{calls_named(seqs)}: {cause}" for cause, seqs in by_cause.items()]
        return [*self.session.problems, *damaged, *lost]

    def totals(self, calls: list[Call] | None = None) -> Totals:
        calls = self.calls if calls is None else calls
        costs = [call.cost for call in calls if call.cost is not None]
        return Totals(
            calls=len(calls),
            failed=sum(call.failed for call in calls),
            tokens=added_up([call.tokens for call in calls], [call.model for call in calls]),
            cost=sum(costs) if costs else None,
            without_usage=sum(
                c.step and not c.failed and c.outcome != "no-reply" and c.tokens.prompt is None for c in calls
            ),
            without_price=sum(call.tokens.prompt is not None and call.cost is None for call in calls),
        )

    def source_bytes(self, seq: int) -> dict[Source, int]:
        """A call's context by source. Empty for a call that is no step."""
        totals: dict[Source, int] = {}
        for (source, _), size in self.contexts[seq].sizes.items() if seq in self.contexts else ():
            totals[source] = totals.get(source, 0) + size
        return totals

    def sources(self, seq: int) -> list[SourceShare]:
        """A call's context by source and category, with what its turn added."""
        context = self.context(seq)
        turn = turn_of(context).sizes
        shares = []
        for source in SOURCE_NAMES:
            categories = {name: size for (of, name), size in context.sizes.most_common() if of == source and size > 0}
            added = sum(size for (of, _), size in turn.items() if of == source and source not in ("system", "tools"))
            if categories:
                shares.append(SourceShare(source, sum(categories.values()), added, categories))
        return shares

    def turn_start(self, seq: int) -> int:
        """The index of the message with which this call's turn begins; those before it are history."""
        return turn_of(self.context(seq)).start

    def first_seen(self, seq: int, index: int) -> int:
        """The call that first carried this message. A reply was produced by that call's parent."""
        return self._origins.first_seen(self.context(seq), index).call.seq

    def produced_by(self, seq: int, index: int) -> int | None:
        """The call whose reply this message repeats, if it was recorded."""
        found = self._origins.produced_by(self.context(seq), index)
        return found.call.seq if found else None

    def entry(self, seq: int, index: int, context: Context | None = None) -> Entry:
        """One message of a request, read from the store."""
        context = context or self.context(seq)
        stored, piece = context.stored, context.history.at(index)
        if piece.ref:
            value = self.session.objects.value(piece.ref)
            path, message = f"{stored.wire.get('historyKey', 'messages')}[{index}]", stored.api.message(value)
        else:
            value = self.parameter(seq, "input")
            path, message = "", stored.api.head({"input": value}).prompt or Message("user", ())
        return Entry(path, value, message, _sources_of(piece, message))

    def system(self, seq: int) -> Entry | None:
        """A request's system prompt, where it stands outside the message list."""
        context = self.context(seq)
        api = context.stored.api
        value = self.parameter(seq, api.system_key)
        message = api.head({api.system_key: value}).system
        if not (message and context.system):
            return None
        return Entry("", value, message, _sources_of(context.system, message))

    def tools(self, seq: int) -> tuple[Tool, ...]:
        context = self.context(seq)
        return context.stored.api.tools(self.session.objects.value(context.tools.ref)) if context.tools.ref else ()

    def parameter(self, seq: int, name: str) -> Json:
        return self._contexts.resolved(self.session.call(seq).request["top"].get(name))


def _sources_of(piece: Piece, message: Message) -> list[tuple[Source, str]]:
    by_content = {(fact.digest, fact.call_id): fact for fact in reversed(piece.facts)}
    mixed = next((fact for fact in piece.facts if fact.source == "user"), None)  # a string with an injection in it

    def source(part: Part) -> tuple[Source, str]:
        if part.kind == "tools":
            return "tools", ""
        digest = hash(respaced(part.text) if part.kind == "tool-call" else part.text)
        fact = by_content.get((digest, part.call_id), mixed)
        return (fact.source, fact.category) if fact else classify(message.role, part, "", True)

    return list(map(source, message.parts))


def _said(context: Context) -> str:
    return "".join(text_of(block.get("text")) for block in context.stored.blocks if block.get("type") == "text")


def _route(stored: StoredCall) -> str:
    return f"{text_of(stored.wire.get('method'))} {text_of(stored.wire.get('path'))}"


def _state(call: Call) -> tuple[object, ...]:
    returned = [run.result_seq for run in call.tool_runs]
    return (
        call.outcome,
        call.thread,
        call.turn,
        call.segment,
        call.retried_by,
        len(call.attempts),
        call.tokens.total,
        returned,
    )
