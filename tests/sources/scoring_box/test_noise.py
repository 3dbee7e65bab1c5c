"""The decoders and the box reader, with arbitrary chunk boundaries and corrupt bytes."""

import random
import tracemalloc
from dataclasses import replace
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fera_live.analysis.touch.stage import TouchStage
from fera_live.bus.messages import Tick, Touch
from fera_live.core.box_address import BoxAddress
from fera_live.core.piste_profile import Profile
from fera_live.sources.scoring_box.protocols import PROTOCOLS
from fera_live.sources.scoring_box.reader import BoxReader
from tests.support.boxes import ENCODERS, SIDES, BoxMessageScheduler, BoxState, add_transport_prefix

SERIAL_PROTOCOLS = ("favero", "fpa", "skewered")
FAULTS_PER_BYTE = 1e-4  # a fault every 40 s at Favero's rate, and every 3 s at Skewered's
LAMP_STRATEGY = st.none() | st.tuples(st.sampled_from(["on", "off_target"]), st.just(0))
STATE_STRATEGY = st.builds(
    BoxState,
    st.tuples(LAMP_STRATEGY, LAMP_STRATEGY).map(lambda pair: {side: lamp for side, lamp in zip(SIDES, pair) if lamp}),
    st.tuples(st.integers(0, 45), st.integers(0, 45)),
    st.integers(0, 255),
)


def decode_chunks(protocol, *chunks):
    decoder = PROTOCOLS[protocol].create_decoder("3")
    return [update for chunk in chunks for update in decoder.decode_chunk(0, chunk)]


@pytest.mark.parametrize("protocol", SERIAL_PROTOCOLS)
@given(states=st.lists(STATE_STRATEGY, min_size=1, max_size=5), split_offsets=st.lists(st.integers(0, 200)))
def test_decoder_any_chunk_boundaries_yield_same_updates(protocol, states, split_offsets):
    messages = [message for state in states for message in ENCODERS[protocol](state, 0)]
    stream = b"".join(messages)
    chunks = (stream[start:end] for start, end in pairwise([0, *sorted(split_offsets), None]))
    assert decode_chunks(protocol, *chunks) == decode_chunks(protocol, stream)
    assert decode_chunks(protocol, *messages) == decode_chunks(protocol, stream)
    assert len(decode_chunks(protocol, stream)) == len(messages)


@pytest.mark.parametrize("protocol", PROTOCOLS)
@given(state=STATE_STRATEGY, random_bytes=st.binary(max_size=60), seed=st.integers())
def test_decoder_corrupt_bytes_resynchronizes(protocol, state, random_bytes, seed):
    rng = random.Random(seed)
    damaged = [
        add_transport_prefix(protocol, corrupt_message(message, rng, 0.08))
        for message in ENCODERS[protocol](state, 0) * 6
    ]
    clean = [add_transport_prefix(protocol, message) for t in (9, 10) for message in ENCODERS[protocol](state, t)]
    *_, last_update = decode_chunks(
        protocol, *damaged, random_bytes, add_transport_prefix(protocol, random_bytes), *clean
    )
    assert last_update == decode_chunks(protocol, *clean)[-1]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_decoder_unterminated_input_bounds_memory(protocol):
    rng = random.Random(0)
    decoder = PROTOCOLS[protocol].create_decoder("3")
    message = ENCODERS[protocol](BoxState(), 0)[0]
    tracemalloc.start()
    for index in range(1500):
        if index < 500:  # the start of a message that never ends
            chunk = message[:2] if index == 0 else b"x" * 300
        else:
            chunk = rng.randbytes(300) if index % 2 else add_transport_prefix(protocol, message)
        list(decoder.decode_chunk(index, chunk))
        assert tracemalloc.get_traced_memory()[0] < 50_000
    tracemalloc.stop()


def corrupt_message(message, rng, fault_rate):
    """With probability `fault_rate` per byte, flip a bit, drop the byte, or replace it with 1 to 6 random bytes."""
    if rng.random() >= 1 - (1 - fault_rate) ** len(message):
        return message
    offset = rng.randrange(len(message))
    fault = rng.choice([bytes([message[offset] ^ 1 << rng.randrange(8)]), b"", rng.randbytes(rng.randint(1, 6))])
    remainder = message[offset + 1 :]
    return message[:offset] + fault + (corrupt_message(remainder, rng, fault_rate) if remainder else b"")


def generate_halts(rng, halt_count):
    """Yield (time, the box's state from that time, the touch that starts at that time or None)."""
    t = 0.0
    state = BoxState()
    yield t, state, None
    for _ in range(halt_count):
        t += rng.uniform(1.5, 4)
        sides = rng.sample(SIDES, rng.choice((1, 2)))
        times = t, t + rng.uniform(0, 0.325)
        hits = {side: (rng.choice(("on", "on", "off_target")), time_s) for side, time_s in zip(sides, times)}
        state = replace(state, hits={sides[0]: hits[sides[0]]})
        yield t, state, Touch.from_hits(hits)
        yield times[1], replace(state, hits=hits), None
        t += rng.choice((2, 2, 3, rng.uniform(2, 6)))  # some boxes wait for the referee to re-arm them
        state = BoxState(score=(rng.randrange(15), rng.randrange(15)))
        yield t, state, None
    yield t + 2, state, None


def generate_chunks(protocol, changes, rng, fault_rate):
    """Yield (time, chunk). A network has its own checksums, so its faults are duplicates and unrelated datagrams."""
    scheduler = BoxMessageScheduler(protocol)
    for (t, state, _), (until_s, *_) in pairwise(changes):
        while t < until_s:
            for message in scheduler.get_due_messages(state, t):
                if protocol in SERIAL_PROTOCOLS:
                    yield t, corrupt_message(message, rng, fault_rate)
                else:
                    noise = [message] * (rng.random() < 0.05) + [rng.randbytes(40)] * (rng.random() < 0.05)
                    yield from ((t, add_transport_prefix(protocol, datagram)) for datagram in [message, *noise])
            yield t, b""
            t = min(scheduler.next_due_s, t + 0.1)


def simulate_touches(protocol, halt_count, fault_rate, seed=0):
    """Return the ground-truth touches, and the last revision of each detected touch."""
    rng = random.Random(seed)
    changes = list(generate_halts(rng, halt_count))
    reader = BoxReader(BoxAddress(protocol, "3", "", 0), Profile())
    stage = TouchStage()
    touches_by_id = {}
    for t, data in generate_chunks(protocol, changes, rng, fault_rate):
        for message in reader.process_chunk(t, data) if data or protocol not in ("favero", "skewered") else [Tick(t)]:
            outputs = stage.handle_message(message) if isinstance(message, stage.inputs) else ()
            touches_by_id |= {output.id: output for output in outputs if isinstance(output, Touch)}
    return [touch for *_, touch in changes if touch], list(touches_by_id.values())


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("halt_count", [100, pytest.param(10_000, marks=pytest.mark.soak)])
def test_reader_noisy_link_yields_one_touch_per_halt(protocol, halt_count):
    expected_touches, touches = simulate_touches(
        protocol, halt_count, FAULTS_PER_BYTE * (10 if halt_count == 100 else 1)
    )
    assert len(touches) == halt_count
    # FPA has no checksum, so a lamp that noise adds to a halt is not always distinguishable from a real one.
    mismatch_count = sum(touch.lamps != expected.lamps for touch, expected in zip(touches, expected_touches))
    assert mismatch_count <= (halt_count / 5000 if protocol == "fpa" else 0)
    errors_s = sorted(abs(touch.time_s - expected.time_s) for touch, expected in zip(touches, expected_touches))
    # FPA repeats a corrupted message only after 1.2 s.
    assert errors_s[-1] < (1.25 if protocol == "fpa" else 0.11)
    assert errors_s[round(0.97 * halt_count)] < 0.06
