"""Cross-validation in closed form: the outputs that samples would get from a fit without them."""

from functools import cached_property

import numpy as np

from owcl_stream.domain.arrays import Floats
from owcl_stream.domain.examples import Examples
from owcl_stream.head.ridge import Ridge, leave_out


class HeldOut:
    """Held-out outputs (N, K) and variances (N,) for N samples of one class."""

    def __init__(
        self,
        ridge: Ridge,
        examples: Examples,
        column: int,
        rows: Floats,  # (N, M)
        covariance: Floats,  # (N, N)
        weights: Floats,  # (N,)
    ) -> None:
        self.column, self._examples = column, examples
        self._covariance, self._rows, self._weights = covariance, rows, ridge.weights
        self._penalties = ridge.penalty / weights

    @cached_property
    def _outputs(self) -> Floats:
        return self._rows @ self._weights

    def as_a_class(self) -> tuple[Floats, Floats]:
        return self._without(slice(None))

    def own_outputs(self) -> Floats:
        """(N,) each sample's output for its class, when it alone is left out."""
        own = self._rows @ self._weights[:, self.column]
        return 1 - (1 - own) / (1 - np.diag(self._covariance) / self._penalties)

    def by_fold(self) -> tuple[Floats, Floats]:
        """Hold out each sighting in turn; or each sample, if there is only one sighting."""
        is_one = len(self._examples.sightings) == 1
        return self._in_turn([1] * len(self._outputs)) if is_one else self.by_sighting()

    def by_sighting(self) -> tuple[Floats, Floats]:
        return self._in_turn(list(map(len, self._examples.sightings)))

    def _in_turn(self, sizes: list[int]) -> tuple[Floats, Floats]:
        ends = np.cumsum(sizes).tolist()
        folds = (slice(start, end) for start, end in zip([0, *ends], ends, strict=False))
        outputs, variances = zip(*map(self._without, folds), strict=True)
        return np.concatenate(outputs), np.concatenate(variances)

    def _without(self, fold: slice) -> tuple[Floats, Floats]:
        targets = np.zeros_like(outputs := self._outputs[fold])
        targets[:, self.column] = 1
        return leave_out(self._covariance[fold, fold], outputs, targets, self._penalties[fold])
