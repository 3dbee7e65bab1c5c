"""Test vectors from the protocols' published descriptions, or derived from those, with their expected fields."""

import pytest

from fera_live.core.errors import InputError
from fera_live.sources.scoring_box.protocols import PROTOCOLS

DARK = "dark dark"


def describe_lamps(side_lamps):
    if side_lamps is None or side_lamps.coloured is None:
        return "?"
    if side_lamps.coloured:
        return "on"
    return "white" if side_lamps.white else "dark"


def decode_fields(protocol, data, identifier=""):
    """Return a dictionary for each update in `data`. Per-side fields are (left, right) tuples."""
    updates = []
    for update in PROTOCOLS[protocol].create_decoder(identifier).decode_chunk(0, data):
        fields = {
            name: getattr(update, name) for name in ("clock_s", "is_running", "period", "draw", "has_blade_contact")
        }
        for name in ("score", "red_cards", "names"):
            fields[name] = tuple(getattr(update, name).get(side) for side in ("left", "right"))
        fields["lamps"] = " ".join(describe_lamps(update.lamps.get(side)) for side in ("left", "right"))
        updates.append(fields | {"ages": tuple(side_lamps.age_s for side_lamps in update.lamps.values())})
    return updates


def assert_decodes_to(protocol, data, expected):
    (fields,) = decode_fields(protocol, data)
    assert {name: fields[name] for name in expected} == expected


SERIAL_VECTORS = {
    "favero": {
        "FF 06 12 56 02 14 0A 00 38 C5": {
            "score": (12, 6),
            "clock_s": 176,
            "lamps": "on dark",
            "period": 2,
            "draw": "left",
            "red_cards": (0, 0),
        },
        "FF 00 00 00 03 00 00 00 00 02": {"score": (0, 0), "clock_s": 180, "lamps": DARK},
        "FF 02 03 41 01 04 01 00 00 4B": {"score": (3, 2), "clock_s": 101, "lamps": "on dark"},
        "FF 02 03 41 01 0C 01 00 00 53": {"lamps": "on on"},
        "FF 02 03 41 01 09 01 00 00 50": {"lamps": "white on"},
        "FF 02 03 41 01 06 01 00 00 4D": {"lamps": "on white"},
        "FF 14 14 09 00 03 03 00 00 36": {"score": (14, 14), "clock_s": 9, "lamps": "white white", "period": 3},
        "FF 00 00 59 02 20 00 01 00 7B": {"clock_s": 179, "is_running": True, "lamps": DARK},
        "FF 00 00 00 00 00 00 00 00 FF": {"score": (0, 0), "clock_s": 0, "lamps": DARK},
    },
    "fpa": {
        "01 14 52 30 47 30 57 30 77 30 04": {"lamps": DARK},
        "01 14 52 31 47 30 57 30 77 30 04": {"lamps": "on dark"},
        "01 14 52 31 47 31 57 30 77 30 04": {"lamps": "on on"},
        "01 14 52 31 47 30 57 31 77 30 04": {"lamps": "on white"},
        "01 14 52 30 47 31 57 30 77 31 04": {"lamps": "white on"},
        "01 13 52 02 20 31 3A 34 31 20 20 20 04": {"clock_s": 101, "is_running": True},
        "01 13 4E 02 20 33 3A 30 30 2E 30 30 04": {"clock_s": 180, "is_running": False},
        "01 13 44 02 20 32 3A 20 33 02 20 30 20 30 30 02 20 31 20 30 30 02 30 02 31 02 32 32 04": {
            "score": (3, 2),
            "red_cards": (0, 0),
            "draw": "none",
            "period": 1,
        },
        "01 14 52 31 47 01 14 52 30 47 31 57 30 77 30 04": {"lamps": "dark on"},
        b"\x01\x13D\x0204:04\x0200010\x0200000\x022\x02X\x0211\x04".hex(): {
            "score": (4, 4),
            "red_cards": (0, 1),
            "draw": "left",
        },
        b"\x01\x13R\x0201:41.\x04".hex(): {"clock_s": 101, "is_running": True},
        b"\x01\x13R\x0201:41?\x04".hex(): {"clock_s": 101, "is_running": True},
        b"\x01\x13N\x02 2.55.99\x04".hex(): {"clock_s": 175.99, "is_running": False},
        b"\x01\x13NL\x029\x02Lef\xe8vre  \x02FRA\x04".hex(): {"names": ("Lefèvre", None)},
    },
    "skewered": {
        "EE 02 61 00 B4 00 0C 12 43 64 36 04 09 16 23 FF": {
            "clock_s": 180,
            "lamps": "white white",
            "ages": (0.539, 0.539),
            "score": (4, 9),
            "draw": "left",
        },
        "EE 00 12 00 53 20 00 00 00 00 00 02 84 81 7A FF": {"period": 2, "clock_s": 83, "lamps": DARK, "score": (2, 4)},
        "EE 00 01 09 FA 1B 0C 00 00 00 00 00 00 00 19 FF": {"clock_s": 5.06, "lamps": DARK},
        "EE 00 21 04 65 00 40 00 00 00 00 03 02 00 BD FF": {
            "clock_s": 101,
            "is_running": True,
            "score": (3, 2),
            "has_blade_contact": True,
            "lamps": DARK,
        },
        "EE 02 21 00 65 00 00 09 1F 41 04 03 02 00 E8 FF": {
            "lamps": "on on",
            "ages": (0.25, 0.13),
            "has_blade_contact": False,
        },
        "EE 02 21 00 65 00 00 0C 59 22 A8 03 02 00 AA FF": {"lamps": "on dark", "ages": (0.713, 0)},
        "EE 00 2F 00 65 00 00 00 00 00 00 03 02 88 0F FF": {"period": 1, "red_cards": (1, 1)},  # a pool bout; P-reds
        "EE 00 21 04 E7 00 00 00 00 00 00 03 02 00 FF FF": {"clock_s": 231, "is_running": True, "lamps": DARK},
    },
}
CYRANO_VECTORS = {
    "|EFP1.1|INFO|17|efj-eq|1|A32|12|2|10:30|3:00|I|S||W|132|J.Smith|GBR|%|28|P.Martin|FRA|8|V|0|1|1|0|0|N|%"
    "|32|B. Panini|ITA|6|D|0|1|0|0|0|N|%|": {
        "score": (6, 8),
        "lamps": "dark on",
        "red_cards": (1, 1),
        "names": ("B. Panini", "P.Martin"),
        "is_running": False,
    },
    "|EFP1.1|INFO||||||||3:00||||W|%||||0|U|0|1|1|0|0|N|%||||0|U|0|1|0|0|0|N|%|": {"lamps": "dark on", "clock_s": 180},
    "|EFP1.1|INFO||||||||||||W||%|": {"lamps": "? ?", "score": (None, None), "is_running": False},
    "|EFP1.1|INFO|3|club|1|1|4|1||1:41|I|F|N|H||||%|7|Roux|FRA|2|U|0|0|0|1|0|N|0|%|9|Lind|SWE|3|U|0|0|1|0|0|N|0|%|": {
        "clock_s": 101,
        "is_running": False,
        "score": (3, 2),
        "lamps": "on white",
    },
    "|EFP1.1|INFO|3|club|%||||||||1|%|%|": {
        "lamps": "? on",
        "score": (None, None),
        "clock_s": None,
        "is_running": None,
    },
    "|EFP1|INFO|3|club|1|1|4|1||0:09|I|F|N|H|%|7|||4|U|0|0|1|0|0|N|%|9|||4|U|0|0|1|0|0|N|%|": {
        "score": (4, 4),
        "lamps": "on on",
        "clock_s": 9,
    },
}


@pytest.mark.parametrize(
    ("protocol", "frame"), [(name, frame) for name in SERIAL_VECTORS for frame in SERIAL_VECTORS[name]]
)
def test_decoder_serial_vector_yields_expected_fields(protocol, frame):
    assert_decodes_to(protocol, bytes.fromhex(frame), SERIAL_VECTORS[protocol][frame])


@pytest.mark.parametrize("text", CYRANO_VECTORS, ids=range(len(CYRANO_VECTORS)))
def test_cyrano_vector_yields_expected_fields(text):
    assert_decodes_to("cyrano", b"10.0.0.3 " + text.encode(), CYRANO_VECTORS[text])


def test_openpiste_duplicate_message_is_dropped():
    lights = (
        b'live lights {"protocol":"OPP2","version":"1.0","seq":7,"ts":72057594037932936,'
        b'"left":{"red":true,"white":false},"right":{"green":false,"white":true}}'
    )
    assert_decodes_to("openpiste", lights, {"lamps": "on white"})
    decoder = PROTOCOLS["openpiste"].create_decoder("")
    assert [len(list(decoder.decode_chunk(t, lights))) for t in (0, 1)] == [1, 0]


def test_decoder_invalid_or_stateless_message_yields_no_update():
    assert decode_fields("favero", bytes.fromhex("FF 06 12 56 02 14 0A 00 38 56")) == []  # a wrong checksum
    assert decode_fields("cyrano", b"10.0.0.3 |EFP1.1|HELLO|17|fm-eq|%|") == []
    event = bytes.fromhex("ED 22 00 0D 1C FF")
    state = bytes.fromhex(next(iter(SERIAL_VECTORS["skewered"])))
    assert decode_fields("skewered", event + state + event) == decode_fields("skewered", state)


@pytest.mark.parametrize("offset", range(10))
def test_favero_checksum_equal_to_start_byte_finds_frames(offset):
    updates = decode_fields("favero", (bytes.fromhex("FF 00 00 00 00 00 00 00 00 FF") * 4)[offset:])
    assert [fields["score"] for fields in updates] == [(0, 0)] * (3 if offset else 4)


def test_cyrano_several_pistes_requires_identifier():
    piste_3, piste_4 = (f"|EFP1.1|INFO|0{piste}|club|%||||{piste}|%|%|" for piste in (3, 4))
    datagram = f"10.0.0.9 {piste_4}{piste_3}{piste_4}".encode()
    assert [fields["score"] for fields in decode_fields("cyrano", datagram, "3")] == [(None, 3)]
    assert len(decode_fields("cyrano", datagram, "10.0.0.9")) == 3
    with pytest.raises(InputError, match="received pistes '4' and '3'"):
        decode_fields("cyrano", datagram)
    with pytest.raises(InputError, match="EFP2"):
        decode_fields("cyrano", b"10.0.0.3 |EFP2|INFO|")
