"""Give each call of an LLM its tokens, and choose the next one greedily."""

from collections.abc import Sequence

import numpy as np
import torch


class TokenFeed:
    """`spans` has, for each case, the start and stop of its slice of the prompt and the reply.

    A token is chosen once, so every pass over the cases is given the same inputs.
    """

    def __init__(
        self,
        prompt: list[int],
        spans: Sequence[list[int]],
        vocabulary_size: int,
        context_length: int | None,
    ) -> None:
        self.context_length = context_length
        self.tokens = list(prompt)
        self.nan_case: int | None = None  # The first whose logits hold a NaN.
        self._spans = spans
        self._vocabulary_size = vocabulary_size

    def context_needed(self, case: int) -> int:
        return self._spans[case][1]

    def fill(self, case: int, ids: torch.Tensor) -> None:
        start, stop = self._spans[case]
        ids[0] = torch.tensor(self.tokens[start:stop])

    def observe(self, case: int, logits: torch.Tensor) -> None:
        # In numpy, since torch's threads would spin on the cores that the next call needs.
        last = logits.reshape(-1, logits.shape[-1])[-1, : self._vocabulary_size]
        scores = (last.float() if last.dtype == torch.bfloat16 else last).numpy()
        best = int(scores.argmax())  # That of the first NaN, if there is one.
        if self.nan_case is None and np.isnan(scores[best]):
            self.nan_case = case
        if self.context_needed(case) == len(self.tokens):
            self.tokens.append(best)
