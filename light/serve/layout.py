"""How the inputs of one request belong together: checks them, cuts them and splits them."""

from collections.abc import Collection
from itertools import pairwise

import numpy as np

from light.export.manifest import Manifest
from light.serve.refusals import invalid
from light.serve.tensors import Tensors

# Every candidate is compared with each organic result, and each entry of its lists with a history.
MAX_LIST = 1024


class Layout:
    def __init__(self, manifest: Manifest, hashed: Collection[str], max_candidates: int) -> None:
        """`hashed` are the inputs that the signature `hash` takes."""
        inputs, ad = manifest.inputs.values(), manifest.group("ad")
        self.max_candidates = max_candidates
        self.per_candidate = [known.lengths or known.name for known in ad] + [manifest.hidden]
        self.ad_lists = {known.name: known.lengths for known in ad if known.lengths}
        """From the name of the flat values to that of the lengths."""
        self.user, self._history, self._organic = (
            [known.name for known in manifest.group(group)]
            for group in ("user", "history", "organic")
        )
        self.prepared = self.user + self._history
        """The inputs that are known before retrieval."""
        self._reach = {known.name: known.max_length for known in inputs}
        self._buckets = {known.name: known.buckets for known in inputs if known.name in hashed}
        self._short = manifest.short_history

    def check(self, inputs: Tensors) -> None:
        count = _common_length(inputs, self.per_candidate, self.max_candidates)
        _common_length(inputs, self._history)
        _common_length(inputs, self._organic, MAX_LIST)
        for name, lengths_name in self.ad_lists.items():
            if count is None or name not in inputs:
                continue
            lengths, size = inputs[lengths_name], len(inputs[name])
            longest = lengths.max(initial=0)
            if lengths.min(initial=0) < 0 or longest > size or lengths.sum() != size:
                raise invalid(
                    f'"{lengths_name}" must share out the {size:,} values of "{name}": '
                    "no length below 0, and that number as their sum."
                )
            if min(longest, self._reach[name] or longest) > MAX_LIST:
                raise invalid(f'"{name}" has {longest:,} values for one ad; {MAX_LIST:,} at most.')

    def check_buckets(self, inputs: Tensors) -> None:
        for name, values in inputs.items():
            if (buckets := self._buckets.get(name)) and values.max(initial=0) >= buckets:
                raise invalid(f'"{name}" must hold buckets, which are below {buckets:,}.')

    def candidates(self, inputs: Tensors) -> int:
        """A model without ad columns gives one score."""
        return next((len(inputs[name]) for name in self.per_candidate if name in inputs), 1)

    def for_pre(self, inputs: Tensors) -> Tensors:
        """All that `state` depends on."""
        return {name: _last(inputs[name], self._reach[name]) for name in self.prepared}

    def for_mid(self, inputs: Tensors) -> Tensors:
        """With only the short history, so that the long one costs nothing here."""
        return inputs | {name: _last(inputs[name], self._short) for name in self._history}

    def split(self, inputs: Tensors, size: int) -> list[Tensors]:
        """Requests of equal size, at most `size` candidates, that hold all of them in order."""
        count = self.candidates(inputs)
        if count <= size:
            return [inputs]
        edges = np.linspace(0, count, -(-count // size) + 1).astype(int)
        cuts = {name: edges for name in self.per_candidate if name in inputs}
        for name, lengths in self.ad_lists.items():
            cuts[name] = np.append(0, np.cumsum(inputs[lengths]))[edges]
        return [
            inputs | {name: inputs[name][at[start] : at[end]] for name, at in cuts.items()}
            for start, end in pairwise(range(len(edges)))
        ]


def _last(values: np.ndarray, count: int | None) -> np.ndarray:
    return values[-count:] if count else values


def _common_length(inputs: Tensors, names: list[str], most: int | None = None) -> int | None:
    given = [name for name in names if name in inputs]
    if not given:
        return None
    size = len(inputs[given[0]])
    for name in given:
        if most and len(inputs[name]) > most:
            raise invalid(f'"{name}" has {len(inputs[name]):,} entries; the limit is {most:,}.')
        if len(inputs[name]) != size:
            raise invalid(
                f'"{name}" has {len(inputs[name]):,} entries, but "{given[0]}" has {size:,}. '
                "They must be equally long."
            )
    return size
