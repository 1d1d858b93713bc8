"""Click logs with a known best AUC, and the commands that a user runs on them."""

import json

import numpy as np
import pyarrow.parquet as pq

from light import job as jobs
from light.cli.train import main


def clicks(rows=3001, seed=0, shift=0.0):
    """Five ads a request. Clicks follow the item and its price; `shift` moves their log odds."""
    random, appeal = np.random.default_rng(seed), np.random.default_rng(99).normal(0, 1.2, 200)
    item, price = random.integers(200, size=rows), random.lognormal(2, 0.8, rows).round(2)
    odds = np.exp(appeal[item] - 0.8 * (np.log(price) - 2) - 1 + shift)
    request = np.arange(rows) // 5
    return {
        "request_id": request + seed * 10**6,
        "user_id": random.integers(1, 300, rows)[request],
        "item_id": item + 1000,
        "price": price,
        "clicked": (random.random(rows) < odds / (1 + odds)).astype(int),
    }


def with_history(rows=3001, seed=0):
    """Only the history tells: a click is likely if the ad is among the last ten behaviours."""
    log, random = clicks(rows, seed), np.random.default_rng(seed + 7)
    own = [(random.integers(200, size=n) + 1000).tolist() for n in random.integers(1, 40, rows)]
    history, seen = [own[row // 5] for row in range(rows)], random.random(rows) < 0.4
    recent = [random.choice(ids[-10:]) for ids in history]
    return log | {
        "item_id": np.where(seen, recent, log["item_id"]),
        "clicked": (random.random(rows) < np.where(seen, 0.7, 0.08)).astype(int),
        "hist_item": history,
    }


def rows_of(log, indices):
    return {name: np.asarray(column)[indices] for name, column in log.items()}


def train(output, *flags):
    """Returns the run's metrics and its job."""
    main([*map(str, flags), "--output", str(output)])
    return json.loads((output / "metrics.json").read_text()), jobs.load(output / "job.yaml")


def scores(output, files, keep=()):
    from light.predict import predict

    predict(output, files, output / "scores.parquet", keep)
    return pq.read_table(output / "scores.parquet")
