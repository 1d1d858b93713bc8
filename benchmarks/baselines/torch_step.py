"""The coarse model in PyTorch, on one sparse `EmbeddingBag` or on TorchRec's fused tables.

Batches are put in the layout that each wants before the clock starts.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from benchmarks.harness import Run
from benchmarks.workloads import BUCKETS, LABEL, Workload

Batches = list[dict[str, Any]]


def embedding_bag(workload: Workload, dim: int, batches: Batches) -> Run:
    columns = len(workload.ids + workload.lists)
    table = torch.nn.EmbeddingBag(columns * BUCKETS, dim, sparse=True, include_last_offset=True)
    optimizer = torch.optim.Adagrad(table.parameters(), lr=0.05)

    def by_example(ids: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        column, example = (
            index.ravel().repeat(lengths.ravel()) for index in np.indices(lengths.shape)
        )
        return (ids + column * BUCKETS)[np.argsort(example, kind="stable")], lengths.T

    def embed(ids: torch.Tensor, offsets: torch.Tensor) -> torch.Tensor:
        return table(ids, offsets).view(-1, columns * dim)

    return _trainer(workload, dim, batches, by_example, embed, [optimizer])


def fused_tables(workload: Workload, dim: int, batches: Batches) -> Run:
    """FBGEMM's kernel, which TorchRec's fused tables call; it updates in the backward pass."""
    from fbgemm_gpu import split_table_batched_embeddings_ops_training as fbgemm

    spec = (BUCKETS, dim, fbgemm.EmbeddingLocation.HOST, fbgemm.ComputeDevice.CPU)
    tables = fbgemm.SplitTableBatchedEmbeddingBagsCodegen(
        [spec] * len(workload.ids + workload.lists),
        optimizer=fbgemm.OptimType.EXACT_ADAGRAD,
        learning_rate=0.05,
        pooling_mode=fbgemm.PoolingMode.MEAN,
        bounds_check_mode=fbgemm.BoundsCheckMode.NONE,
    )
    return _trainer(workload, dim, batches, lambda *by_column: by_column, tables, [])


def _trainer(
    workload: Workload,
    dim: int,
    batches: Batches,
    arrange: Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]],
    embed: Callable[[torch.Tensor, torch.Tensor], torch.Tensor],
    optimizers: list[torch.optim.Optimizer],
) -> Run:
    def prepare(batch: dict[str, Any]) -> list[torch.Tensor]:
        labels, lists = np.float32(batch[LABEL]), [batch[name] for name in workload.lists]
        ids = np.concatenate([batch[name] for name in workload.ids] + [x.values for x in lists])
        lengths = [np.ones(len(labels), int)] * len(workload.ids) + [x.row_lengths() for x in lists]
        ids, lengths = arrange(ids, np.array(lengths))
        numbers = np.stack([batch[name] for name in workload.numbers], 1)
        return [torch.tensor(x) for x in (ids, np.r_[0, lengths.cumsum()], numbers, labels)]

    prepared = [prepare(batch) for batch in batches]
    width = len(workload.ids + workload.lists) * dim + len(workload.numbers)
    linear, relu = torch.nn.Linear, torch.nn.ReLU(inplace=True)
    dense = torch.nn.Sequential(linear(width, 128), relu, linear(128, 64), relu, linear(64, 1))
    optimizers = [*optimizers, torch.optim.Adam(dense.parameters(), fused=True)]
    torch.set_flush_denormal(True)
    torch.sparse.check_sparse_tensor_invariants.disable()

    def run() -> int:
        for ids, offsets, numbers, labels in prepared:
            logits = dense(torch.cat([embed(ids, offsets), numbers.log1p()], 1))[:, 0]
            torch.nn.functional.binary_cross_entropy_with_logits(logits, labels).backward()
            for optimizer in optimizers:
                optimizer.step()
                optimizer.zero_grad()
        return sum(len(labels) for *_, labels in prepared)

    return run
