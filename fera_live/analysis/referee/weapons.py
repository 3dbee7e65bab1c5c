"""Per-weapon timing thresholds and article numbers. The rule engine uses foil's articles, mapped here for sabre."""

import re
from typing import NamedTuple

from fera_live.core.fencing import Weapon

ARTICLE_PATTERN = re.compile(r"\bt\.\d+(?:\.\d+)?(?:\.[a-z]\b)?")


class TimingThresholds(NamedTuple):
    """Estimates of what referees accept. The rulebook specifies none of these values."""

    max_pause_s: float = 0.3  # a longer pause ends an action
    max_arrival_delay_s: float = 0.35  # maximum time from an action's end to its hit
    max_response_delay_s: float = 0.4  # maximum time from a failed action to the opponent's response
    tempo_s: float = 0.3  # minimum lead over an advancing fencer's finish for an attack on the preparation
    min_line_lead_s: float = 0.5  # minimum lead over that finish for a point in line
    simultaneous_s: float = 0.04  # maximum start difference of simultaneous actions


class WeaponRules(NamedTuple):
    timing: TimingThresholds
    article_map: dict[str, str]  # foil article, or article prefix, to this weapon's equivalent

    def translate_articles(self, text: str) -> str:
        """Replace each foil article number in `text` with this weapon's equivalent."""
        return ARTICLE_PATTERN.sub(lambda match: self._translate_article(match[0]), text)

    def _translate_article(self, article: str) -> str:
        prefix = next((prefix for prefix in self.article_map if article.startswith(prefix)), None)
        return self.article_map[prefix] + article.removeprefix(prefix) if prefix else article


WEAPON_RULES: dict[Weapon, WeaponRules] = {
    "foil": WeaponRules(TimingThresholds(), {}),
    # The attack is over when the front foot lands (t.101.3), and pauses are judged more strictly.
    "sabre": WeaponRules(
        TimingThresholds(max_pause_s=0.25, max_arrival_delay_s=0.25),
        {
            "t.78": "t.54",
            "t.83.1": "t.101.1",
            "t.83.2.b": "t.101.3.b",
            "t.83.2.c": "t.101.4",
            "t.83.2.d": "t.101.2",
            "t.84": "t.102",
            "t.85": "t.104",
            "t.86": "t.105.1",
            "t.87": "t.103",
            "t.88": "t.103",
            "t.89.2": "t.106.1",
            "t.89.3": "t.106.2",
            "t.89.4": "t.106.3",
            "t.89.5": "t.106.4",
            "t.89.6": "t.106.5",
        },
    ),
}
