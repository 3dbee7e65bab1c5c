"""Fine-tunes the student with a causal language-modelling loss on the answer tokens."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import GPT2LMHeadModel

from engines.language.dataset import TrainingExample
from fera_live.analysis.explanation.prompt import MAX_AGE_S, MIN_AGE_S, build_prompt, tokenize_text
from fera_live.analysis.explanation.retrieval import RuleRetriever
from fera_live.analysis.explanation.rulebook import RULES
from fera_live.analysis.explanation.student import CONTEXT_LENGTH
from fera_live.core.types import ProgressWrapper
from fera_live.learning.torch_utils import autocast_bf16

BATCH_SIZE = 24
LEARNING_RATE = 7e-4
TRUNCATION_PROBABILITY = 0.9
FINAL_UNTRUNCATED_FRACTION = 0.2
IGNORE_INDEX = -100


def build_vocabulary(examples: Sequence[TrainingExample]) -> list[str]:
    texts = {build_prompt("", RULES), *(text for example in examples for text in (example.moves_text, example.answer))}
    times = {f"{tenths / 10:.1f}" for tenths in range(round(10 * MIN_AGE_S), round(10 * MAX_AGE_S) + 1)}
    return sorted({token for text in texts for token in tokenize_text(text)} | times)


def train_student(
    student: GPT2LMHeadModel,
    vocabulary: list[str],
    examples: Sequence[TrainingExample],
    retriever: RuleRetriever,
    track_progress: ProgressWrapper,
) -> None:
    """Train for one epoch.

    Most early batches omit the rules and end at the article, since the decision is the slowest part to learn.
    """
    token_ids = {token: index for index, token in enumerate(vocabulary)}
    rng = np.random.default_rng(0)
    sequences = [
        tokenize_text(
            build_prompt(example.moves_text, retriever.retrieve_articles(example.moves_text)) + example.answer
        )
        for example in examples
    ]
    # Bucket by length, to minimize padding.
    sequences.sort(key=lambda tokens: (tokens.index("Decision") - tokens.index("Moves")) // 8)
    starts = rng.permutation(range(0, len(sequences), BATCH_SIZE))
    optimiser = torch.optim.AdamW(student.parameters(), betas=(0.9, 0.98), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, LEARNING_RATE, len(starts), pct_start=0.04, cycle_momentum=False
    )
    student.loss_type = "ForCausalLM"
    student.train()
    for step, start in enumerate(track_progress(starts, description="Training the student")):
        is_truncated = step < (1 - FINAL_UNTRUNCATED_FRACTION) * len(starts) and rng.random() < TRUNCATION_PROBABILITY
        rows = zip(
            *(_encode_example(tokens, token_ids, is_truncated) for tokens in sequences[start : start + BATCH_SIZE])
        )
        tokens, position_ids, labels = (pad_sequence(row, True, pad) for row, pad in zip(rows, (0, 0, IGNORE_INDEX)))
        with autocast_bf16():
            loss = student(
                tokens,
                attention_mask=torch.ones_like(tokens),
                position_ids=position_ids,
                labels=labels,
                use_cache=False,
            ).loss
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(student.parameters(), 1.0)
        optimiser.step()
        schedule.step()
    student.eval()


def _encode_example(tokens: list[str], token_ids: dict[str, int], is_truncated: bool) -> tuple[Tensor, Tensor, Tensor]:
    """Return the input ids, position ids and labels. Prompt tokens are labelled `IGNORE_INDEX`."""
    assert len(tokens) <= CONTEXT_LENGTH
    answer_start = tokens.index("Decision") + 2
    part = slice(tokens.index("Moves"), tokens.index(".", answer_start)) if is_truncated else slice(None)
    input_ids = torch.tensor([token_ids[token] for token in tokens])
    position_ids = torch.arange(len(tokens))
    return input_ids[part], position_ids[part], input_ids.where(position_ids >= answer_start, IGNORE_INDEX)[part]
