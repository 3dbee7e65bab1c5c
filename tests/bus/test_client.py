"""The bus's delivery guarantees and drop policy, the frame ring, and the topic table."""

import contextlib

import numpy as np
import pytest

from fera_live.analysis.moves.stage import MovesStage
from fera_live.bus.broker import open_bus
from fera_live.bus.client import BusClient
from fera_live.bus.frame_ring import SLOT_COUNT, FrameRing, allocate_ring_memory
from fera_live.bus.journal import Journal
from fera_live.bus.messages import ClientConnected, Frame, Message, Poses, SystemResumed, Tick, Touch
from fera_live.bus.topics import TOPICS
from fera_live.web.display.stage import DisplayStage
from tests.support.command import wait_until

SENTINEL = ClientConnected()


@pytest.fixture
def bus(tmp_path):
    with open_bus(tmp_path / "journal") as endpoints:
        yield endpoints


@pytest.fixture
def connect_client(bus):
    with contextlib.ExitStack() as clients:

        def connect(*message_types, **options):
            client = BusClient(bus, [*message_types, type(SENTINEL)], **options)
            return clients.enter_context(contextlib.closing(client))

        yield connect


def make_frame(index):
    return Frame(index / 32, np.full((4, 6, 3), index, np.uint8), (6, 4))


def make_touch(time_s):
    return Touch.from_hits({"left": ("on", time_s)})


def drain_messages(client, sender):
    """Let everything that `sender` has sent queue up in `client`, as in a stalled worker, and then receive it."""

    def has_sentinel():
        client._fill_inbox(0.1)
        return SENTINEL in client._inbox

    sender.send_message(SENTINEL)
    wait_until(has_sentinel)
    return [message for message in iter(lambda: client.receive_message(0), None) if message != SENTINEL]


def test_client_first_message_after_connect_is_received(connect_client):
    receiver = connect_client(Poses)
    sender = connect_client()
    xy = np.random.default_rng(0).random((2, 17, 2), np.float32)
    sender.send_message(Poses(1.5, xy, np.ones((2, 17)), 3.0))
    (received,) = drain_messages(receiver, sender)
    assert received.t == 1.5
    assert received.camera_x == 3.0
    np.testing.assert_array_equal(received.xy, xy)


@pytest.mark.parametrize(
    ("droppable_type", "expected_count"), [(Frame, 4), (None, SLOT_COUNT)], ids=["stale", "overwritten"]
)
def test_client_lagging_drops_old_frames_and_keeps_touches(connect_client, droppable_type, expected_count):
    receiver = connect_client(Frame, Touch, droppable_type=droppable_type, max_lag_s=0.1)
    sender = connect_client()
    for index in range(100):
        sender.send_message(make_frame(index))
        if index % 10 == 0:
            sender.send_message(make_touch(index))
    received = drain_messages(receiver, sender)
    frame_indices = [message.pixels[0, 0, 0] for message in received if isinstance(message, Frame)]
    assert frame_indices == list(range(100 - expected_count, 100))
    assert receiver.dropped_count == 100 - expected_count
    assert [message.time_s for message in received if isinstance(message, Touch)] == list(range(0, 100, 10))


@pytest.mark.parametrize(("stage", "expected_dropped_count"), [(MovesStage, 89), (DisplayStage, 0)])
def test_client_lagging_drops_poses_for_moves_but_not_display(connect_client, stage, expected_dropped_count):
    receiver = connect_client(*stage.inputs, droppable_type=stage.droppable_input, max_lag_s=stage.max_lag_s)
    sender = connect_client()
    for t in range(100):
        sender.send_message(Poses(t, np.zeros((2, 17, 2), np.float32), np.ones((2, 17), np.float32), 0.0))
    assert [poses.t for poses in drain_messages(receiver, sender)] == list(range(expected_dropped_count, 100))
    assert receiver.dropped_count == expected_dropped_count


def test_client_late_subscriber_receives_each_touch_once(connect_client):
    sender = connect_client()
    for time_s in (1, 2, 1):
        sender.send_message(make_touch(time_s))
    receiver = connect_client(Touch)
    for time_s in (2, 3):
        sender.send_message(make_touch(time_s))
    assert drain_messages(receiver, sender) == [make_touch(1), make_touch(2), make_touch(3)]


def test_client_unpublished_journal_entry_is_received(bus, connect_client):
    receiver = connect_client(Touch)
    with contextlib.closing(Journal(bus.journal)) as journal:
        journal.append_message(make_touch(4))
    assert wait_until(lambda: receiver.receive_message(0.1)) == make_touch(4)


@pytest.fixture(params=[False, True], ids=["unnamed", "named"])
def memory(request, monkeypatch):
    monkeypatch.setattr("fera_live.bus.frame_ring.USES_NAMED_MEMORY", request.param)
    with allocate_ring_memory() as memory:
        yield memory


def test_frame_ring_overwritten_slot_returns_none(memory):
    ring = FrameRing(memory)
    handles = [ring.write_frame(make_frame(index)) for index in range(SLOT_COUNT + 1)]
    assert ring.read_frame(handles[0].serial) is None
    assert (ring.read_frame(handles[1].serial).pixels == 1).all()


def test_frame_ring_restarted_writer_continues_sequence(memory):
    handles = [FrameRing(memory).write_frame(make_frame(index)) for index in range(SLOT_COUNT + 3)]
    assert [frame.t for frame in FrameRing(memory).read_all_frames()] == [handle.t for handle in handles[-SLOT_COUNT:]]


def test_topics_cover_all_messages_and_ids_imply_durable():
    def list_leaf_types(message_type):
        return [leaf for child in message_type.__subclasses__() for leaf in list_leaf_types(child)] or [message_type]

    assert set(list_leaf_types(Message)) - {Frame, Tick, SystemResumed} == TOPICS.keys()
    for message_type, topic in TOPICS.items():
        assert (topic.delivery == "durable") == ("id" in message_type.__struct_fields__)
