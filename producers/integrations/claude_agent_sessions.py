"""Counts the calls of one Claude Code process, each for the prompt that caused it."""

import os
from collections import deque
from typing import Any

from runmeter.contract import wire
from runmeter.errors import BudgetExceeded
from runmeter.pricing.totals import Costs, price_call
from runmeter.producers.api.admission import check
from runmeter.producers.api.model_call import ModelCall
from runmeter.producers.host.values import UNKNOWN, name, time_ms
from runmeter.producers.integrations.attempts import counted_if_it_fails
from runmeter.producers.integrations.claude_agent_hosts import priced_as
from runmeter.producers.integrations.count_once import Observer, cover_observers
from runmeter.producers.integrations.options import Options
from runmeter.producers.integrations.scopes import Outer, active_scopes, innermost
from runmeter.producers.integrations.shield import Failed, shielded
from runmeter.producers.readers import Reading
from runmeter.producers.readers.claude_agent import AgentCall, Conversation
from runmeter.producers.readers.fields import model_name

# The name of a prompt's run, if it is in none.
AGENT = "claude-agent"
_RESUMING_FLAGS = {"resume", "continue", "from-pr"}


class _Call(ModelCall):
    """It can begin before its model is known."""

    __slots__ = ()

    def served_by(self, provider: str, model: str) -> None:
        self._provider, self._model = name(provider), name(model)


class _Prompt(Observer):
    """Its first call is open from the start, so a run that ends early does not pass for free."""

    def __init__(self, options: Options, outer: Outer, provider: str, model: str) -> None:
        super().__init__(options.meter, outer, fallback=AGENT)
        self._is_counted = self.must_count(provider, model)
        self._first = self._begin(provider, model, self.began_at_ms) if self._is_counted else None

    def count(self, provider: str, model: str, each: AgentCall, *, is_settled: bool) -> None:
        if not self._is_counted:
            return
        if is_settled and (call := self._first):
            self._first = None
            call.served_by(provider, model)
        else:
            call = self._begin(provider, model, each.began_at_ms or each.at_ms)
        call.record(each.reading)
        call.end(Failed() if each.has_failed else None, at_ms=each.at_ms)
        self.has_counted(each.reading)

    def refusal(self, unsettled: list[wire.Call]) -> BudgetExceeded | None:
        """Why no call may follow these."""
        trace = self.run().trace
        used = Costs()
        if self._is_counted:
            used.calls = len(unsettled) - bool(self._first and unsettled)
            prices = (price_call(call, trace.totals.prices) for call in unsettled)
            used.known_cost_pico_usd = sum(price.pico_usd or 0 for price in prices)
        try:
            check(trace, needs_call=self._is_counted, unrecorded=used)
        except BudgetExceeded as refusal:
            return refusal
        return None

    def settle(self, error: BaseException | None, *, is_free: bool) -> None:
        """`is_free` is for a prompt that no call answered, such as a command."""
        if self._first:
            self._first.record(Reading(not_billed=is_free))
            self._first.end(error)
        self.end(error)

    def _begin(self, provider: str, model: str, at_ms: int) -> _Call:
        return _Call(self.run()._own_trace(), provider, model, None, None, at_ms)


class Session:
    """Stands in the queue between the process's reader and the host, and passes everything on."""

    def __init__(self, query: Any, options: Options, settings: Any) -> None:
        self.options = options
        self._queue = query._message_send
        self._environment = {**os.environ, **settings.env}
        self._conversation = Conversation(has_past=_resumes(settings) or query._result_received)
        self._model: str = settings.model or UNKNOWN
        # One for each prompt that awaits its result, oldest first.
        self._prompts: deque[_Prompt] = deque()
        self._last_outer = innermost(active_scopes())
        self._publisher = options.meter.core.publisher
        self.is_open = True
        # It has cut a prompt, or a stream of them, short. The host gets it after the last message.
        self.refusal: BudgetExceeded | None = None
        query._message_send = self
        self._publisher.end_at_close(self, GeneratorExit())

    def __getattr__(self, name: str) -> Any:
        return getattr(self._queue, name)

    async def send(self, message: dict[str, Any]) -> None:
        if self.is_open:
            _read(self.options, self, message)
        await self._queue.send(message)

    def send_nowait(self, message: dict[str, Any]) -> None:
        if self.refusal and message.get("type") == "end":
            error = {"type": "error", "error": str(self.refusal), "exception": self.refusal}
            self._queue.send_nowait(error)
        self._queue.send_nowait(message)

    def prompted(self) -> None:
        """The calls that answer a prompt belong to the run that sent it."""
        cover_observers()
        self._last_outer, self.refusal = innermost(active_scopes()), None
        self._add_prompt()

    async def before_next_call(self, *_: object) -> dict[str, object]:
        """A hook that Claude Code waits for, between a call's tools and the next call."""
        if refusal := self._refusal_within_prompt():
            self.refusal = refusal
            return {"continue_": False, "stopReason": str(refusal)}
        return {}

    def read(self, message: dict[str, Any]) -> None:
        kind = message.get("type")
        if kind == "error":
            self.end(message.get("exception") or Failed())
            return
        if kind == "system" and message.get("subtype") == "init":
            self._model = model_name(message.get("model")) or self._model
        elif kind == "assistant" and not self._prompts:
            self._add_prompt()
        is_result = kind == "result"
        calls = self._conversation.read(message, time_ms())
        self._count(calls, are_settled=is_result or kind == "assistant")
        if is_result:
            # Prompts that wait can be merged into one turn.
            for _ in message.get("user_message_uuids") or [None]:
                if self._prompts:
                    error = Failed() if message.get("is_error") else None
                    self._prompts.popleft().settle(error, is_free=True)

    @shielded
    def end(self, error: BaseException | None = None) -> None:
        if self.is_open:
            self.is_open = False
            self._publisher.has_ended(self)
            self._count(self._conversation.close(), are_settled=True)
            while self._prompts:
                self._prompts.popleft().settle(error or GeneratorExit(), is_free=False)

    def lose_track(self) -> None:
        """A message could not be read, so the calls that are open stay unknown."""
        self._conversation = Conversation(has_past=True)
        while self._prompts:
            self._prompts.popleft().settle(None, is_free=False)

    @shielded
    def _refusal_within_prompt(self) -> BudgetExceeded | None:
        calls = []
        for each in self._conversation.unsettled:
            model = each.model or self._model
            provider = self._provider(None, model, Reading())
            call = wire.Call(1, 1, each.at_ms, 0, 1, provider, model)
            calls.append(call._replace(**each.reading.counts))
        return self._prompts[0].refusal(calls) if self._prompts else None

    def _add_prompt(self) -> None:
        """Also for a background task, which goes on for whoever prompted last."""
        provider = self._provider(None, self._model, Reading())
        self._prompts.append(_Prompt(self.options, self._last_outer, provider, self._model))

    def _provider(self, host: str | None, model: str, reading: Reading) -> str:
        served_by = priced_as(host, model, self._environment, reading)
        return self.options.provider or served_by

    def _count(self, calls: list[AgentCall], *, are_settled: bool) -> None:
        if calls and not self._prompts:
            self._add_prompt()
        for each in calls:
            model = each.model or self._model
            provider = self._provider(each.host, model, each.reading)
            if self.options.refusals_are_free and 400 <= each.status < 500:
                each.reading.not_billed = True
            self._prompts[0].count(provider, model, each, is_settled=are_settled)


def _resumes(settings: Any) -> bool:
    flags = {flag.partition("=")[0] for flag in settings.extra_args}
    return bool(settings.resume or settings.continue_conversation or flags & _RESUMING_FLAGS)


@counted_if_it_fails
def _read(options: Options, session: Session, message: dict[str, Any]) -> None:
    try:
        session.read(message)
    except Exception:
        session.lose_track()
        raise
