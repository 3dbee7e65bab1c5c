"""Trains the n-gram embeddings with a contrastive loss, so that each phrase is closest to its deciding rule."""

from collections.abc import Sequence
from itertools import accumulate

import torch
from torch import Tensor, nn

from engines.language.dataset import TrainingExample
from fera_live.analysis.explanation.retrieval import BUCKET_COUNT, hash_ngrams
from fera_live.analysis.explanation.rulebook import RULES
from fera_live.core.types import Array, ProgressWrapper

WIDTH = 24
BATCH_SIZE = 256
TRAINING_STEPS = 3000
LOGIT_SCALE = 12


def train_embeddings(examples: Sequence[TrainingExample], track_progress: ProgressWrapper) -> Array:
    torch.manual_seed(0)
    table = nn.EmbeddingBag(BUCKET_COUNT, WIDTH)
    nn.init.normal_(table.weight, std=0.05)
    rules = [torch.tensor(hash_ngrams(text)) for text in RULES.values()]
    phrases = [torch.tensor(hash_ngrams(example.moves_text)) for example in examples]
    labels = torch.tensor([list(RULES).index(example.article) for example in examples])

    def embed_texts(texts: list[Tensor]) -> Tensor:
        return nn.functional.normalize(table(torch.cat(texts), torch.tensor([0, *accumulate(map(len, texts[:-1]))])))

    optimiser = torch.optim.AdamW(table.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.01, total_steps=TRAINING_STEPS)
    for _ in track_progress(range(TRAINING_STEPS), description="Training the retrieval"):
        batch = torch.randint(len(examples), (BATCH_SIZE,))
        similarities = embed_texts([phrases[index] for index in batch.tolist()]) @ embed_texts(rules).T
        optimiser.zero_grad()
        nn.functional.cross_entropy(LOGIT_SCALE * similarities, labels[batch]).backward()
        optimiser.step()
        schedule.step()
    return table.weight.detach().half().numpy()
