"""A small log with every group and kind of feature."""

from dataclasses import replace

import numpy as np
import tensorflow as tf

from light.logs.batching import Rows
from light.models import Architecture, Feature

FEATURES = (
    Feature("user", "user", buckets=50),
    Feature("hour", "context", "number"),
    Feature("item", "ad", buckets=200),
    Feature("genre", "ad", buckets=8),
    Feature("tags", "ad", "ids", buckets=30),
    Feature("price", "ad", "number"),
    Feature("slot", "bias", buckets=4),
    Feature("seen_item", "history", like="item"),
    Feature("seen_genre", "history", like="genre"),
    Feature("seen_stars", "history", "number"),
    Feature("organic_genre", "organic", like="genre"),
)
KEYED = tuple(replace(feature, buckets=0) for feature in FEATURES)


def architecture(kind="pcdf", **changes):
    sizes = {"dim": 8, "hidden": (16, 8), "long": 40, "short": 5, "window": 16}
    fields = {"features": FEATURES, "category": "genre", **sizes, **changes}
    return Architecture(kind=kind, **fields)


def rows(seed, requests=16, ads=(1, 5), history=(0, 50)):
    """An ad is mostly clicked if its genre is the commonest in its user's history."""
    random = np.random.default_rng(seed)
    sizes, lengths = random.integers(*ads, requests), random.integers(*history, requests)
    count, behaviours = sizes.sum(), lengths.sum()
    taste, genre = random.integers(0, 8, requests), random.integers(0, 8, count)
    seen = np.where(
        random.random(behaviours) < 0.3, taste.repeat(lengths), random.integers(0, 8, behaviours)
    )
    tags, organic = random.integers(0, 4, count), random.integers(0, 4, requests)

    def ragged(values, lengths):
        return tf.RaggedTensor.from_row_lengths(values, lengths, validate=False)

    features = {
        "user": tf.constant(random.integers(-1, 50, requests)),
        "hour": tf.constant(random.choice([1, 9, np.nan], requests), tf.float32),
        "item": tf.constant(random.integers(-1, 200, count)),
        "genre": tf.constant(genre),
        "tags": ragged(random.integers(-1, 30, tags.sum()), tags),
        "price": tf.constant(random.lognormal(0, 3, count), tf.float32),
        "slot": tf.constant(random.integers(0, 4, count)),
        "seen_item": ragged(random.integers(-1, 200, behaviours), lengths),
        "seen_genre": ragged(seen, lengths),
        "seen_stars": ragged(random.random(behaviours, np.float32), lengths),
        "organic_genre": ragged(random.integers(0, 8, organic.sum()), organic),
    }
    labels = random.random(count) < np.where(genre == taste.repeat(sizes), 0.9, 0.1)
    return Rows(features, tf.constant(np.r_[0, sizes.cumsum()]), tf.constant(labels, tf.float32))
