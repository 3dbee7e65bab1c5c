"""The three real datasets, and their cross-validation folds."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple, Self

from engines.moves import real_datasets
from engines.moves.real_datasets import LabelledClip
from fera_live.learning.evaluation.labelled_sequence import LabelledSequence

FOLD_COUNT = 5


class MoveCorpus(NamedTuple):
    foil: list[LabelledClip]
    drills: list[LabelledClip]
    sabre: list[LabelledSequence]

    @classmethod
    def from_directory(cls, data_directory: Path) -> Self:
        return cls(
            list(real_datasets.read_foil_clips(data_directory)),
            list(real_datasets.read_drills(data_directory)),
            list(real_datasets.read_sabre_phrases(data_directory)),
        )

    @property
    def datasets(self) -> list[list[LabelledSequence]]:
        return [[clip.sequence for clip in self.foil], [clip.sequence for clip in self.drills], self.sabre]

    @property
    def evaluation_sets(self) -> list[list[LabelledSequence]]:
        return [[clip.evaluation_sequence for clip in clips] for clips in (self.foil, self.drills)]

    @property
    def groups(self) -> set[str]:
        return {sequence.group for sequences in self.datasets for sequence in sequences}

    def get_fold(self, index: int) -> Self:
        """Group drills by athlete and sabre by day. Foil clips have no known groups, and are stratified by label."""
        foil = [clip.sequence.group for clip in sorted(self.foil, key=lambda clip: (clip.label, clip.sequence.group))]
        others = (sorted({sequence.group for sequence in sequences}) for sequences in self.datasets[1:])
        return self.select_groups(group for groups in (foil, *others) for group in groups[index::FOLD_COUNT])

    def select_groups(self, groups: Iterable[str]) -> Self:
        selected = set(groups)
        foil, drills = (
            [clip for clip in clips if clip.sequence.group in selected] for clips in (self.foil, self.drills)
        )
        return type(self)(foil, drills, [sequence for sequence in self.sabre if sequence.group in selected])
