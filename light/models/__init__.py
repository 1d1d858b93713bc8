"""Keras layers and the click models that are made of them."""

from light.models.architecture import Architecture, Feature
from light.models.click_model import ClickModel
from light.models.embedding import Embedding
from light.models.kinds import Coarse, Din, Eta, Pcdf, Sim
from light.models.projection import Projection
from light.models.scaler import NumberScaler
from light.models.target_attention import TargetAttention
from light.models.tower import Tower
from light.models.transformer import TransformerBlock

__all__ = [
    "Architecture",
    "ClickModel",
    "Coarse",
    "Din",
    "Embedding",
    "Eta",
    "Feature",
    "NumberScaler",
    "Pcdf",
    "Projection",
    "Sim",
    "TargetAttention",
    "Tower",
    "TransformerBlock",
]
