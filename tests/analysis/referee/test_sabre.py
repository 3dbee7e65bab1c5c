"""Where sabre's rules differ from foil's: the white lamp (t.98) and the flèche (t.101.5)."""

import pytest

from tests.support.phrases import judge_moves

ATTACK = "0-.5 lunge hit"
FLECHE = "0-.5 fleche hit"
COUNTERATTACK = ".25-.55 hit"


@pytest.mark.parametrize("language", ["en", "fr"])
@pytest.mark.parametrize(
    ("left_moves", "right_moves", "lamps", "foil_point", "sabre_point"),
    [
        (ATTACK, COUNTERATTACK, ("off_target", "on"), "none", "right"),
        (ATTACK, ATTACK, ("on", "off_target"), "none", "left"),
        (ATTACK, COUNTERATTACK, ("off_target", "none"), "none", "none"),
        (ATTACK, COUNTERATTACK, ("off_target", "off_target"), "none", "none"),
        (ATTACK, COUNTERATTACK, ("off_target", "unknown"), "none", "unknown"),
        (FLECHE, COUNTERATTACK, ("on", "on"), "left", "right"),
        (FLECHE, COUNTERATTACK, ("on", "none"), "left", "none"),
        (FLECHE, COUNTERATTACK, ("none", "on"), "right", "right"),
        (FLECHE, ATTACK, ("on", "on"), "none", "right"),
        (ATTACK, ".25-.7 fleche hit", ("on", "on"), "left", "left"),
        ("0-.5 lunge hit, .5-1 fleche", COUNTERATTACK, ("on", "on"), "left", "left"),
        (FLECHE, ".25-.7 fleche hit", ("on", "on"), "left", "none"),
    ],
)
def test_call_white_lamp_or_fleche_depends_on_weapon(left_moves, right_moves, lamps, foil_point, sabre_point, language):
    calls = [
        judge_moves(left_moves, right_moves, 0.45, lamps=lamps, weapon=weapon, language=language).call
        for weapon in ("foil", "sabre")
    ]
    assert [call.point for call in calls] == [foil_point, sabre_point]


def test_call_sabre_fleche_names_offence_and_article():
    call = judge_moves(FLECHE, COUNTERATTACK, 0.45, weapon="sabre").call
    assert call.call == "Flèche from the left: that hit is annulled. Point right."
    assert call.priority == "right"
    assert call.articles == ("t.101.5",)


def test_call_sabre_lone_white_lamp_reports_fault():
    call = judge_moves(ATTACK, "", 0.45, lamps=("off_target", "none"), weapon="sabre").call
    assert call.call == "White lamp: check the equipment. No point."
    assert call.articles == ("t.98",)
