"""The decoder and the liveness parameters of each scoring box protocol. `core.box_address` has its transport."""

import math
from collections.abc import Callable
from typing import NamedTuple

from fera_live.sources.scoring_box.protocols.cyrano import SILENCE_TIMEOUT_S, CyranoDecoder
from fera_live.sources.scoring_box.protocols.favero import FaveroDecoder
from fera_live.sources.scoring_box.protocols.fpa import FpaDecoder
from fera_live.sources.scoring_box.protocols.openpiste import OpenPisteDecoder
from fera_live.sources.scoring_box.protocols.skewered import SkeweredDecoder
from fera_live.sources.scoring_box.protocols.update import BoxDecoder


class BoxProtocol(NamedTuple):
    create_decoder: Callable[[str], BoxDecoder]  # takes BoxAddress.identifier
    silence_timeout_s: float  # the box counts as disconnected after this long with no valid message
    is_streaming: bool = False  # the box sends its full state continuously, rather than on change


PROTOCOLS = {
    "favero": BoxProtocol(lambda _: FaveroDecoder(), 1.0, is_streaming=True),
    "fpa": BoxProtocol(lambda _: FpaDecoder(), 4.0),
    "skewered": BoxProtocol(lambda _: SkeweredDecoder(), 1.0, is_streaming=True),
    "cyrano": BoxProtocol(CyranoDecoder, SILENCE_TIMEOUT_S),
    "openpiste": BoxProtocol(lambda _: OpenPisteDecoder(), math.inf),  # the MQTT broker reports a disconnection
}
