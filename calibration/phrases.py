"""Phrases with a known priority, on which the priority model and the language model are fitted and scored."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from fera_live.analysis.referee.evidence import PhraseEvidence
from fera_live.bus.messages import Touch
from fera_live.core.fencing import SIDES, Priority, Timeline
from fera_live.learning.evaluation.phrases import extract_phrase
from fera_live.sources.simulator.phrase_scripts import ALL_SCRIPTS
from fera_live.sources.simulator.random_bouts import sample_random_bout


class JudgedPhrase(NamedTuple):
    phrase: PhraseEvidence
    priority: Priority
    group: str  # the recording day, or the name of the simulator's script
    true_moves: Timeline | None = None

    def drop_contacts(self) -> JudgedPhrase:
        """Return a copy whose blade contacts are unknown, as with a scoring box that does not report them."""
        return self._replace(phrase=self.phrase._replace(touch=replace(self.phrase.touch, contacts_s=None)))


def simulate_phrases(seeds: Iterable[int], lamp_delay_s: float = 0) -> Iterator[JudgedPhrase]:
    """Yield the two-lamp touches of one simulated bout per seed, from noisy poses and with blade contacts.

    A bout in which one fencer is never visible is skipped.
    """
    for seed in seeds:
        bout, poses = sample_random_bout(seed, ALL_SCRIPTS)
        if all(any(frame.score[fencer].any() for frame in poses) for fencer in range(len(SIDES))):
            for phrase in bout.phrases:
                lamps = {side: (phrase.touch.lamps[side], phrase.touch.lamp_s[side] + lamp_delay_s) for side in SIDES}
                touch = replace(Touch.from_hits(lamps), contacts_s=bout.compute_contact_times_s())
                yield JudgedPhrase(extract_phrase(poses, touch), phrase.priority, phrase.name, bout.moves)
