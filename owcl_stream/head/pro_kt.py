"""Pro-KT's own linear classifier (Li et al.). It comes with a bundle, and does not learn."""

from dataclasses import dataclass
from typing import ClassVar

from owcl_stream.domain.arrays import Floats
from owcl_stream.head.base import Head, Kind, Verdict


@dataclass(frozen=True, eq=False, kw_only=True)
class ProKtHead(Head):
    kind: ClassVar[Kind] = "pro-kt"

    bias: Floats  # (K,)

    def classify_by_pictures(self, embeddings: Floats) -> list[Verdict]:
        outputs = embeddings.astype(float) @ self.weights + self.bias
        return self._verdicts(outputs, outputs.max(axis=1))
