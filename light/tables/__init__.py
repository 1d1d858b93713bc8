"""Embedding tables. Each owns its rows, optimizer state, decay, saving and export."""

from light.tables.hashed import HashedTable, LayerTable, Part
from light.tables.keyed import KeyedConfig, KeyedTables
from light.tables.optimizer import RowOptimizer
from light.tables.table import Block, Source, Table, Training

__all__ = [
    "Block",
    "HashedTable",
    "KeyedConfig",
    "KeyedTables",
    "LayerTable",
    "Part",
    "RowOptimizer",
    "Source",
    "Table",
    "Training",
]
