"""The referee stage: emits a `Call` for each `Touch`, followed by its `Explanation`."""

import contextlib
import math
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Protocol

from fera_live.analysis.referee.calls import CallResult
from fera_live.analysis.referee.evidence import EvidenceBuffer
from fera_live.analysis.referee.judge import PhraseJudge
from fera_live.bus.messages import (
    EXPIRY_TOLERANCE_S,
    Call,
    ClockExpiry,
    DurableMessage,
    Explanation,
    Message,
    Moves,
    Tick,
    Touch,
)
from fera_live.bus.stage import DeadlineQueue, Stage

DEADLINE_S = 1.5  # maximum wait after the hit for the moves watermark to reach it
MODEL_LOAD_TIMEOUT_S = 40  # start-up waits this long, so that an invalid language model is reported at once
EXPLANATION_WAIT_S = 0.04  # an explanation that is ready by then is emitted without waiting for another message


class Explainer(Protocol):
    def load_model(self) -> None: ...
    def __call__(self, call_result: CallResult) -> Explanation: ...


class RefereeStage(Stage):
    """Holds each touch until the moves watermark reaches its hit time.

    After `DEADLINE_S`, it calls from the available evidence or abstains. The language model loads and generates on a
    worker thread, so that it never delays a call.
    """

    inputs = (Moves, Touch, ClockExpiry, Tick)
    timed_input = Moves
    restored_types = (Call, Explanation)

    def __init__(self, judge: PhraseJudge, explainer: Explainer) -> None:
        self._judge = judge
        self._explainer = explainer
        self._evidence = EvidenceBuffer()
        self._pending_touches = DeadlineQueue[Touch]()
        self._expiries_s: deque[float] = deque(maxlen=8)
        self._unexplained_calls: dict[str, Call] = {}  # emitted before a restart
        self._executor = ThreadPoolExecutor(1)
        self._explanation_futures: deque[Future[Explanation]] = deque()
        with contextlib.suppress(TimeoutError):
            self._executor.submit(explainer.load_model).result(MODEL_LOAD_TIMEOUT_S)

    def restore_output(self, message: DurableMessage) -> None:
        self._pending_touches.mark_completed(message.key)
        if isinstance(message, Call):
            self._unexplained_calls[message.key] = message
        else:
            del self._unexplained_calls[message.key]

    def handle_message(self, message: Message) -> Iterator[Call | Explanation]:
        while self._unexplained_calls:
            yield Explanation.from_call(self._unexplained_calls.popitem()[1])
        if isinstance(message, Moves):
            self._evidence.add_moves(message)
        elif isinstance(message, Touch):
            self._pending_touches.add_request(message.key, message, message.hit_time_s)
        elif isinstance(message, ClockExpiry):
            self._expiries_s.append(message.time_s)
        until_s = message.t - DEADLINE_S if isinstance(message, Tick) else self._evidence.watermark_s
        call_results = []
        for touch in self._pending_touches.pop_due_requests(until_s):
            is_at_expiry = any(abs(touch.time_s - time_s) <= EXPIRY_TOLERANCE_S for time_s in self._expiries_s)
            phrase = self._evidence.build_phrase(touch)._replace(is_at_clock_expiry=is_at_expiry)
            call_results.append(self._judge(phrase))
            yield call_results[-1].call
        self._explanation_futures += (self._executor.submit(self._explainer, result) for result in call_results)
        if call_results or until_s == math.inf:
            wait(self._explanation_futures, None if until_s == math.inf else EXPLANATION_WAIT_S)
        while self._explanation_futures and self._explanation_futures[0].done():
            yield self._explanation_futures.popleft().result()
