"""The coarse model in PyTorch, on one sparse `EmbeddingBag` or on TorchRec's modules.

Batches are put in the layout that each wants before the clock starts.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch

from benchmarks.baselines.weights import RATES, CoarseWeights
from benchmarks.workloads import BUCKETS, LABEL, Workload

Prepared = list[torch.Tensor]


class Trainer(NamedTuple):
    prepare: Callable[[dict[str, Any]], Prepared]
    step: Callable[[Prepared], torch.Tensor]


def embedding_bag(workload: Workload, weights: CoarseWeights) -> Trainer:
    table = torch.nn.EmbeddingBag.from_pretrained(
        torch.tensor(weights.table), freeze=False, sparse=True, include_last_offset=True
    )
    optimizer = torch.optim.Adagrad(table.parameters(), RATES.table, eps=RATES.damping)
    width = len(workload.ids + workload.lists) * table.embedding_dim

    def by_example(ids: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        column, example = (
            index.ravel().repeat(lengths.ravel()) for index in np.indices(lengths.shape)
        )
        return (ids + column * BUCKETS)[np.argsort(example, kind="stable")], lengths.T

    def embed(ids: torch.Tensor, offsets: torch.Tensor) -> torch.Tensor:
        return table(ids, offsets).view(-1, width)

    return _trainer(workload, weights, by_example, embed, [optimizer])


def fused_tables(workload: Workload, weights: CoarseWeights) -> Trainer:
    return _trainer(workload, weights, lambda *by_column: by_column, _fused(weights), [])


def managed_collisions(workload: Workload, weights: CoarseWeights, interval: int) -> Trainer:
    """TorchRec's map from id to row for each column of single ids, before its fused tables."""
    from torchrec import JaggedTensor
    from torchrec.modules.mc_modules import LFU_EvictionPolicy, MCHManagedCollisionModule

    tables, cpu = _fused(weights), torch.device("cpu")
    maps = [
        MCHManagedCollisionModule(BUCKETS, cpu, LFU_EvictionPolicy(), interval)
        for _ in workload.ids
    ]

    def embed(ids: torch.Tensor, offsets: torch.Tensor) -> torch.Tensor:
        columns = ids.view(len(maps), -1)
        own = offsets[: columns.shape[1] + 1]
        rows = [
            module({"": JaggedTensor(column, offsets=own)})[""].values()
            for module, column in zip(maps, columns, strict=True)
        ]
        return tables(torch.cat(rows), offsets)

    return _trainer(workload, weights, lambda *by_column: by_column, embed, [])


def _fused(weights: CoarseWeights) -> torch.nn.Module:
    """FBGEMM's kernel, which TorchRec's fused tables call; it updates in the backward pass."""
    from fbgemm_gpu import split_table_batched_embeddings_ops_training as fbgemm

    parts = torch.tensor(weights.table).split(BUCKETS)
    spec = (*parts[0].shape, fbgemm.EmbeddingLocation.HOST, fbgemm.ComputeDevice.CPU)
    tables = fbgemm.SplitTableBatchedEmbeddingBagsCodegen(
        [spec] * len(parts),
        optimizer=fbgemm.OptimType.EXACT_ADAGRAD,
        learning_rate=RATES.table,
        eps=RATES.damping,
        pooling_mode=fbgemm.PoolingMode.MEAN,
        bounds_check_mode=fbgemm.BoundsCheckMode.NONE,
    )
    for table, part in zip(tables.split_embedding_weights(), parts, strict=True):
        table.copy_(part)
    return tables


def _trainer(
    workload: Workload,
    weights: CoarseWeights,
    arrange: Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]],
    embed: Callable[[torch.Tensor, torch.Tensor], torch.Tensor],
    optimizers: list[torch.optim.Optimizer],
) -> Trainer:
    def prepare(batch: dict[str, Any]) -> Prepared:
        labels, lists = np.float32(batch[LABEL]), [batch[name] for name in workload.lists]
        ids = np.concatenate([batch[name] for name in workload.ids] + [x.values for x in lists])
        lengths = [np.ones(len(labels), int)] * len(workload.ids) + [x.row_lengths() for x in lists]
        ids, lengths = arrange(ids, np.array(lengths))
        numbers = np.stack([batch[name] for name in workload.numbers], 1)
        return [torch.tensor(x) for x in (ids, np.r_[0, lengths.cumsum()], numbers, labels)]

    dense = torch.nn.Sequential()
    for layer in weights.layers:
        linear = torch.nn.Linear(*layer.kernel.shape)
        linear.load_state_dict(
            {"weight": torch.tensor(layer.kernel.T), "bias": torch.tensor(layer.bias)}
        )
        dense.extend([linear, torch.nn.ReLU(inplace=True)] if layer.relu else [linear])
    optimizers = [*optimizers, torch.optim.Adam(dense.parameters(), RATES.dense, fused=True)]
    torch.set_flush_denormal(True)
    torch.sparse.check_sparse_tensor_invariants.disable()

    def step(batch: Prepared) -> torch.Tensor:
        ids, offsets, numbers, labels = batch
        logits = dense(torch.cat([embed(ids, offsets), numbers.log1p()], 1))[:, 0]
        loss = torch.nn.functional.binary_cross_entropy_with_logits(logits, labels, reduction="sum")
        loss.backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
        return loss.detach() / len(labels)

    return Trainer(prepare, step)
