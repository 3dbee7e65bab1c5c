"""Runs any causal language model through transformers, as an alternative to the student model."""

from pathlib import Path

from fera_live.analysis.explanation.prompt import build_prompt, format_answer
from fera_live.core.errors import InputError, summarize_exception

MAX_ANSWER_TOKENS = 80
# Instruction and one-shot example, for models that were not fine-tuned on this task.
PREAMBLE = (
    "You referee foil. Each line of moves is one fencer's action, with times in seconds before the lamp. Decide who "
    "has priority: left, right or none. Then name the deciding action, its side and the article.\n\n"
    + build_prompt(
        "left: lunge 0.9 arm 0.9, is parried 0.4\nright: parry 0.4 arm 0.3, arrives first\nleft: arm 0.2, arrives",
        ["t.89.5.f", "t.89.4.c"],
    )
    + format_answer(
        "right", "The riposte from the right has priority under t.89.5.f. The right parried and hit at once."
    )
    + "\n"
)


class TransformersModel:
    def __init__(self, directory: Path) -> None:
        import torch
        import transformers

        torch.set_num_threads(1)  # leaves the other cores to the pose stage
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        try:
            self._model = transformers.AutoModelForCausalLM.from_pretrained(
                directory, use_safetensors=True, trust_remote_code=False
            )
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(directory, trust_remote_code=False)
        except Exception as error:  # each weight format raises its own exception types
            raise InputError(
                f"--lm {directory}: is not a causal language model ({summarize_exception(error)})"
            ) from error

    def __call__(self, text: str) -> str:
        inputs = self._tokenizer(PREAMBLE + text, return_tensors="pt")
        output_ids = self._model.generate(
            **inputs,
            max_new_tokens=MAX_ANSWER_TOKENS,
            do_sample=False,
            stop_strings=["\n\n", "\nRules"],
            tokenizer=self._tokenizer,
            pad_token_id=self._tokenizer.eos_token_id,
        )
        return self._tokenizer.decode(output_ids[0, inputs.input_ids.shape[1] :], skip_special_tokens=True)
