"""A simulated sponsored-search log, whose true click probabilities are known."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from light.job.inference.ranking import auc

USERS = 100_000
ITEMS = 2_000
CATEGORIES = 24
BRANDS = 16
QUERIES = 240
INTERESTS = 3
RECENT = 50
HISTORY_LENGTHS = (20, 400)
ORGANIC = 6
ADS = 4
SLOT_EFFECT = np.array([0.45, 0.15, -0.15, -0.45])
_CHUNK = 2_500

JOB = """\
data: {train: train.parquet, eval: eval.parquet, label: clicked, request: request_id, user: user_id}
features:
  user_id:          {group: user, kind: id}
  query:            {group: context, kind: id}
  query_category:   {group: context, kind: id, like: category}
  item_id:          {group: ad, kind: id}
  category:         {group: ad, kind: id}
  brand:            {group: ad, kind: id}
  price:            {group: ad, kind: number}
  slot:             {group: bias, kind: id}
  liked_item:       {group: history, like: item_id}
  liked_category:   {group: history, like: category}
  organic_item:     {group: organic, like: item_id}
  organic_category: {group: organic, like: category}
model: {kind: pcdf, category: category}
train: {epochs: 4}
"""


class World:
    """A fixed catalogue and population, from which any number of requests can be drawn."""

    def __init__(self, seed: int = 0) -> None:
        self.random = random = np.random.default_rng(seed)
        self.category = np.arange(ITEMS) % CATEGORIES
        self.brand = random.integers(BRANDS, size=ITEMS)
        self.quality = random.normal(0, 0.5, ITEMS)
        self.price = random.lognormal(3, 1, ITEMS).astype(np.float32)
        self.interests = random.integers(CATEGORIES, size=(USERS, INTERESTS))

    def requests(self, count: int, first_id: int = 0) -> pa.Table:
        """A log of `count` requests, with one row for each ad shown."""
        random = self.random
        user = random.integers(USERS, size=count)
        query = random.integers(QUERIES, size=count)
        interests = self.interests[user]  # [requests, INTERESTS]
        whim = random.integers(CATEGORIES, size=(count, 1))
        topic = query[:, None] % CATEGORIES
        history = self._history(interests, whim)

        # The organic results show which kind of product the query is about today.
        intent = random.integers(CATEGORIES, size=(count, 1))
        organic = self._items(self._mostly(intent, 0.7, ORGANIC))  # [requests, ORGANIC]

        # Retrieval proposes ads from every source of interest, and some at random.
        sources = np.hstack([interests, whim, topic, topic, intent])
        ad = self._items(self._mostly(sources, 0.7, ADS))  # [requests, ADS]
        category = self.category[ad]
        price = self.price[ad] * random.lognormal(0, 0.3, ad.shape).astype(np.float32)
        logit = (
            -2.6
            + self.quality[ad]
            - 0.3 * (np.log(price) - 3)
            + 0.8 * (category == topic)
            + 1.0 * (category == whim)
            + 1.5 * (category[:, :, None] == interests[:, None, :]).any(axis=2)
            + 2.0 * (category[:, :, None] == self.category[organic][:, None, :]).mean(axis=2)
        )
        clicked = random.random(ad.shape) < _sigmoid(logit + SLOT_EFFECT)

        per_request = pa.table(
            {
                "request_id": np.arange(first_id, first_id + count),
                "user_id": user,
                "query": np.char.add("query ", query.astype(str)),
                "query_category": topic[:, 0],
                **self._lists("liked", *history),
                **self._lists("organic", organic.ravel(), np.full(count, ORGANIC)),
            }
        )
        log = per_request.take(np.repeat(np.arange(count), ADS))
        per_row = {
            "item_id": ad,
            "category": category,
            "brand": self.brand[ad],
            "price": price,
            "slot": np.tile(np.arange(ADS), (count, 1)),
            "clicked": clicked.astype(np.int64),
            # The chance of a click in a random slot: the best score that an export could give.
            "probability": _sigmoid(logit[:, :, None] + SLOT_EFFECT).mean(axis=2),
        }
        for name, values in per_row.items():
            log = log.append_column(name, pa.array(values.ravel()))
        return log

    def _history(self, interests: np.ndarray, whim: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Items liked, oldest first: lasting interests throughout, crowded out lately by a whim."""
        count, (shortest, longest) = len(whim), HISTORY_LENGTHS
        lengths = np.exp(self.random.uniform(np.log(shortest), np.log(longest), count)).astype(int)
        categories = self._mostly(interests, 0.6, longest)  # [requests, longest]
        recent = categories[:, -RECENT:]
        distracted = self.random.random(recent.shape) < 0.9
        recent[distracted] = self._mostly(whim, 0.4, RECENT)[distracted]
        kept = np.arange(longest) >= longest - lengths[:, None]
        return self._items(categories[kept]), lengths

    def _mostly(self, choices: np.ndarray, share: float, size: int) -> np.ndarray:
        """`size` categories for each row: one of its `choices` with chance `share`, else any."""
        shape = (len(choices), size)
        chosen = np.take_along_axis(choices, self.random.integers(choices.shape[1], size=shape), 1)
        anything = self.random.integers(CATEGORIES, size=shape)
        return np.where(self.random.random(shape) < share, chosen, anything)

    def _items(self, categories: np.ndarray) -> np.ndarray:
        """An item of each category; a few are popular and most are rare."""
        rank = (self.random.random(categories.shape) ** 3 * (ITEMS // CATEGORIES)).astype(int)
        return rank * CATEGORIES + categories

    def _lists(self, prefix: str, items: np.ndarray, lengths: np.ndarray) -> dict[str, pa.Array]:
        offsets = np.append(0, np.cumsum(lengths))
        return {
            f"{prefix}_item": pa.ListArray.from_arrays(offsets, items),
            f"{prefix}_category": pa.ListArray.from_arrays(offsets, self.category[items]),
        }


def simulate(folder: Path, train: int = 60_000, eval: int = 10_000, seed: int = 0) -> Path:
    """Writes a log with these numbers of requests, and returns the path of its job file."""
    folder.mkdir(parents=True, exist_ok=True)
    world, schema = World(seed), World().requests(1).schema
    for split, first, end in (("train", 0, train), ("eval", train, train + eval)):
        partial = folder / f".{split}.parquet"
        with pq.ParquetWriter(partial, schema) as writer:
            for start in range(first, end, _CHUNK):
                writer.write_table(world.requests(min(_CHUNK, end - start), start))
        partial.replace(folder / f"{split}.parquet")
    (folder / "job.yaml").write_text(JOB)
    return folder / "job.yaml"


def best_auc(folder: Path) -> float | None:
    """The AUC of the true probabilities on the eval rows in `folder`."""
    rows = pq.read_table(folder / "eval.parquet", columns=["clicked", "probability"])
    return auc(rows["clicked"].to_numpy(), rows["probability"].to_numpy())


def _sigmoid(logit: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-logit))
