"""Inference for the shipped student model, without torch."""

from itertools import islice
from pathlib import Path

import msgspec
import numpy as np

from fera_live.analysis.explanation.prompt import join_tokens, tokenize_text
from fera_live.analysis.inference import InferenceBackend

CONTEXT_LENGTH = 224  # tokens
PREFILL_CHUNK_SIZE = 32  # prompt tokens per forward pass
MAX_ANSWER_TOKENS = 56


class StudentManifest(msgspec.Struct):
    """Stored beside the ONNX file, with the suffix .json."""

    vocabulary: list[str]
    kv_cache_shape: tuple[int, ...] = msgspec.field(name="memory")  # (layers, 2, heads, CONTEXT_LENGTH, head width)


class StudentModel:
    """Runs an ONNX graph from token ids, position ids and the KV cache to logits and the new keys and values."""

    def __init__(self, backend: InferenceBackend, path: Path) -> None:
        graph = path.read_bytes()
        manifest = msgspec.json.decode(path.with_suffix(".json").read_bytes(), type=StudentManifest)
        self._vocabulary = manifest.vocabulary
        self._kv_cache_shape = manifest.kv_cache_shape
        self._token_ids = {token: index for index, token in enumerate(self._vocabulary)}
        self._networks = {
            chunk_size: backend.load_network(graph, [(chunk_size,), (chunk_size,), self._kv_cache_shape])
            for chunk_size in (PREFILL_CHUNK_SIZE, 1)
        }

    def __call__(self, prompt: str) -> str:
        """Complete `prompt` by greedy decoding, up to the newline that ends the explanation."""
        kv_cache = np.zeros(self._kv_cache_shape, np.float32)

        def predict_next_token(token_ids: list[int], position: int, chunk_size: int) -> int:
            padded = np.array(token_ids + [0] * (chunk_size - len(token_ids)))
            position_ids = np.arange(position, position + chunk_size).clip(max=CONTEXT_LENGTH - 1)
            logits, new_kv = self._networks[chunk_size](padded, position_ids, kv_cache)
            kv_cache[..., position : position + len(token_ids), :] = new_kv[..., : len(token_ids), :]
            return int(logits[len(token_ids) - 1].argmax())

        prompt_ids = [self._token_ids[token] for token in tokenize_text(prompt)]
        # Prefill the cache. Only the last chunk's prediction is a generated token.
        generated_ids = [
            predict_next_token(prompt_ids[position : position + PREFILL_CHUNK_SIZE], position, PREFILL_CHUNK_SIZE)
            for position in range(0, len(prompt_ids), PREFILL_CHUNK_SIZE)
        ][-1:]
        for position in islice(range(len(prompt_ids), CONTEXT_LENGTH), MAX_ANSWER_TOKENS):
            if generated_ids.count(self._token_ids["\n"]) == 2:
                break
            generated_ids.append(predict_next_token(generated_ids[-1:], position, 1))
        return join_tokens(self._vocabulary[token_id] for token_id in generated_ids)
