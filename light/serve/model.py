"""One version as callers see it: the export's signatures, plus `prepare` and `rank`."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from grpc import StatusCode

from light.serve.cache import Compute, StateCache, key_of
from light.serve.graph import CORES
from light.serve.layout import Layout
from light.serve.metrics import timed
from light.serve.refusals import Deadline, Refusal, invalid
from light.serve.signature import DEFAULT, Signature
from light.serve.stages import Stages
from light.serve.tensors import FLOAT, INT64, STRING, Spec, Tensors

_PER_CANDIDATE = Spec(FLOAT, (-1,))
_part_threads = ThreadPoolExecutor(max(32, CORES), "part")


class Model:
    """A request keeps to the `Model` that it began with, and so to one version."""

    def __init__(self, stages: Stages, cache: StateCache) -> None:
        self.number, self.fingerprint = stages.number, stages.fingerprint
        self._stages, self._cache = stages, cache
        hashed = stages.signatures["hash"].inputs if "hash" in stages.signatures else {}
        self.layout = Layout(stages.manifest, hashed, stages.options.max_candidates)
        self._state_name = stages.manifest.state
        after_pre = stages.signatures.get("mid_post")
        self._state_shape = after_pre.inputs[self._state_name].shape if after_pre else None

        whole = stages.signatures[DEFAULT]
        self._key, self._bid = _unused("cache_key", whole), _unused("bid", whole)
        if whole.inputs.get("bid") == _PER_CANDIDATE and "bid" in self.layout.per_candidate:
            self._bid = "bid"  # a feature of the model too
        else:
            self.layout.per_candidate.append(self._bid)
        key = {self._key: Spec(STRING, ())}
        self.signatures = stages.signatures | {
            "prepare": Signature(
                "prepare", key | {name: whole.inputs[name] for name in self.layout.prepared}, {}
            ),
            "rank": Signature(
                "rank",
                key | whole.inputs | {self._bid: _PER_CANDIDATE},
                whole.outputs | {"order": Spec(INT64, (-1,))},
                optional=frozenset([self._bid]).difference(whole.inputs),
            ),
        }

    def signature(self, name: str) -> Signature:
        if (found := self.signatures.get(name or DEFAULT)) is None:
            known = ", ".join(sorted(self.signatures))
            raise invalid(f'There is no signature "{name[:200]}". There are: {known}.')
        return found

    def predict(self, signature: Signature, inputs: Tensors, deadline: Deadline) -> Tensors:
        """`inputs` must come from `signature.read`."""
        name = signature.name
        if name != "hash":
            self.layout.check(inputs)
        if signature.takes_buckets:
            self.layout.check_buckets(inputs)
        if name == "prepare":
            if self._state_shape:
                self._cache.prepare(*self._state_recipe(inputs))
            return {}
        if name == "rank":
            return self._rank(inputs, deadline)
        if name == DEFAULT:
            state = self._pre(self.layout.for_pre(inputs), deadline) if self._state_shape else None
            return {"score": self._score(inputs, state, deadline)}
        return self._stages.run(name, inputs, deadline)

    def _rank(self, inputs: Tensors, deadline: Deadline) -> Tensors:
        bid = inputs.get(self._bid)
        if bid is not None and self.signatures["rank"].optional and not _are_bids(bid):
            raise invalid(f'"{self._bid}" must hold finite numbers, 0 or more.')
        state = None
        if self._state_shape:
            state = self._cache.get(*self._state_recipe(inputs), deadline)
        score = self._score(inputs, state, deadline)
        with timed("order"):
            merit = score if bid is None else score * bid
            return {"score": score, "order": np.argsort(-merit, kind="stable")}

    def _state_recipe(self, inputs: Tensors) -> tuple[bytes, int, Compute]:
        """The state's key, its size in bytes, and the way to compute it."""
        seen = self.layout.for_pre(inputs)
        key = key_of(self.fingerprint, [inputs[self._key], *seen.values()])
        slots, width = self._state_shape or ()
        return key, slots * width * 4, partial(self._pre, seen)

    def _pre(self, inputs: Tensors, deadline: Deadline) -> bytes:
        return self._stages.run("pre", inputs, deadline)[self._state_name].tobytes()

    def _score(self, inputs: Tensors, state: bytes | None, deadline: Deadline) -> np.ndarray:
        """Scores the parts in parallel. If one fails, the request does."""
        name = DEFAULT
        if state and self._state_shape:
            name, inputs = "mid_post", self.layout.for_mid(inputs)
            inputs[self._state_name] = np.ndarray(self._state_shape, np.float32, state)

        def score(part: Tensors) -> np.ndarray:
            scores = self._stages.run(name, part, deadline)["score"]
            if len(scores) != self.layout.candidates(part):
                raise Refusal(StatusCode.INTERNAL, "A part came back with scores missing.")
            return scores

        parts = self.layout.split(inputs, self._stages.options.part_size)
        if len(parts) == 1:
            return score(inputs)
        return np.concatenate(list(_part_threads.map(score, parts)))


def _unused(name: str, signature: Signature) -> str:
    return _unused(f"{name}_", signature) if name in signature.inputs else name


def _are_bids(values: np.ndarray) -> bool:
    return bool(values.min(initial=0) >= 0 and values.max(initial=0) < np.inf)
