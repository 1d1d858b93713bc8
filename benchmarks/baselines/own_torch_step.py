"""A user's own model in PyTorch, on FBGEMM's tables, with the Keras model's weights."""

from typing import Any

import keras
import numpy as np
import torch
from fbgemm_gpu import split_table_batched_embeddings_ops_training as fbgemm

from benchmarks.baselines.torch_step import Prepared, Trainer
from benchmarks.own_models import FIRST_SQUARES, RATE, Design, width


def trainer(design: Design, model: keras.Model) -> Trainer:
    """A list that is not pooled is so many bags of one id. Rows of 1 are padded to the least, 4."""
    names = list(dict.fromkeys(feature.table for feature in design.features))
    first = [model.get_layer(f"table_{name}").embeddings for name in names]
    place = (fbgemm.EmbeddingLocation.HOST, fbgemm.ComputeDevice.CPU)
    tables = fbgemm.SplitTableBatchedEmbeddingBagsCodegen(
        [(table.shape[0], max(table.shape[1], 4), *place) for table in first],
        [names.index(f.table) for f in design.features for _ in range(1 if f.pooled else f.length)],
        optimizer=fbgemm.OptimType.EXACT_ADAGRAD,
        learning_rate=RATE,
        pooling_mode=fbgemm.PoolingMode.MEAN,
        bounds_check_mode=fbgemm.BoundsCheckMode.NONE,
    )
    for table, own in zip(tables.split_embedding_weights(), first, strict=True):
        table.copy_(torch.from_numpy(own.numpy()))
    tables.momentum1_host.detach().fill_(FIRST_SQUARES)
    weights = {
        layer.name: [
            torch.tensor(each.T.copy(), requires_grad=True) for each in layer.get_weights()
        ]
        for layer in model.get_layer("network").layers
        if layer.weights
    }
    parameters = [each for own in weights.values() for each in own]
    optimizer = torch.optim.Adagrad(
        parameters, RATE, initial_accumulator_value=FIRST_SQUARES, fused=True
    )
    paddings = [4 if block[0].dim == 1 else 1 for block in design.blocks.values()]
    widths = [
        width(b) * padding for b, padding in zip(design.blocks.values(), paddings, strict=True)
    ]
    torch.set_flush_denormal(True)

    def prepare(batch: dict[str, Any]) -> Prepared:
        ids, lengths = [], []
        for feature in design.features:
            own = batch[feature.name]
            is_bag = feature.length and feature.pooled
            ids.append(own[own > 0] if is_bag else own.T.ravel())
            lengths.append((own > 0).sum(1) if is_bag else np.ones(own.size, int))
        offsets = np.r_[0, np.concatenate(lengths).cumsum()]
        arrays = (np.concatenate(ids), offsets, batch["numbers"], batch["label"])
        return list(map(torch.tensor, arrays))

    def dense(name: str, units: torch.Tensor, width: int, relu: bool = False) -> torch.Tensor:
        units = torch.nn.functional.linear(units, *weights[name])
        return units.relu_() if relu and units.dim() == 2 else units.relu() if relu else units

    def step(batch: Prepared) -> torch.Tensor:
        ids, offsets, numbers, labels = batch
        vectors = tables(ids, offsets)
        blocks = vectors.split(widths, 1) if len(widths) > 1 else [vectors]
        blocks = [b[:, ::4] if p > 1 else b for b, p in zip(blocks, paddings, strict=True)]
        logits = design.network(torch, dense, *blocks, numbers)
        loss = torch.nn.functional.binary_cross_entropy_with_logits(logits, labels)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.detach()

    return Trainer(prepare, step)
