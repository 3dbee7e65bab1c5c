"""Retrieves the rules for a phrase by cosine similarity. A text's embedding is the mean of its n-gram embeddings."""

import zlib
from pathlib import Path

import numpy as np

from fera_live.analysis.explanation.prompt import tokenize_text
from fera_live.analysis.explanation.rulebook import RULES
from fera_live.core.types import Array

BUCKET_COUNT = 8192
TOP_K = 3


def hash_ngrams(text: str) -> list[int]:
    """Return the embedding row of each n-gram. Most n-grams omit the times, so that similar phrases share rows."""
    tokens = tokenize_text(text.lower())
    untimed_tokens = [token for token in tokens if not token[-1].isdigit()]
    ngrams = [
        tuple(sequence[start : start + size])
        for sequence, sizes in ((untimed_tokens, (1, 2, 3, 5)), (tokens, (2, 3)))
        for size in sizes
        for start in range(len(sequence) + 1 - size)
    ]
    return [zlib.crc32(" ".join(ngram).encode()) % BUCKET_COUNT for ngram in ngrams] or [0]


class RuleRetriever:
    def __init__(self, embeddings: Array, use_faiss: bool = True) -> None:
        """`embeddings` is (BUCKET_COUNT, width). Without `use_faiss`, NumPy does the same exact search."""
        self._embeddings = embeddings.astype(np.float32)
        self._rule_vectors = self._embed_texts(*RULES.values())
        self._index = None
        if use_faiss:
            import faiss

            # One small search is no faster with more threads, and the pose stage needs the cores.
            faiss.omp_set_num_threads(1)
            self._index = faiss.IndexFlatIP(embeddings.shape[1])
            self._index.add(self._rule_vectors)

    @classmethod
    def from_file(cls, path: Path, use_faiss: bool = True) -> RuleRetriever:
        return cls(np.load(path), use_faiss)

    def retrieve_articles(self, moves_text: str) -> list[str]:
        """Return the `TOP_K` article numbers, in descending similarity to `moves_text`."""
        query = self._embed_texts(moves_text)
        if self._index is None:
            rows = np.argsort(-self._rule_vectors @ query[0])[:TOP_K]
        else:
            rows = self._index.search(query, TOP_K)[1][0]
        return [list(RULES)[row] for row in rows]

    def _embed_texts(self, *texts: str) -> Array:
        vectors = np.stack([self._embeddings[hash_ngrams(text)].mean(0) for text in texts])
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
