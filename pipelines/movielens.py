"""Turns MovieLens ratings into a click log, split in time, and puts its job file beside it.

    python pipelines/movielens.py ml-latest-small/ movielens/
    python -m light.train movielens/job.yaml --output runs/movielens

A rating is a shown ad, and four stars or more is a click. The ratings that a user gave within one
minute of the clock are one request. Its history holds the films liked in earlier requests only.
"""

import argparse
import shutil
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

LIKED = 4.0
REQUEST_SECONDS = 60
HISTORY = 1024
ROWS_PER_FILE = 20_000
EVAL_SHARE = 0.2

IDS, TEXTS = pa.list_(pa.int64()), pa.list_(pa.string())
SCHEMA = pa.schema(
    {
        "request_id": pa.int64(),
        "timestamp": pa.int64(),
        "user_id": pa.int64(),
        "user_ratings_count": pa.float32(),
        "user_like_rate": pa.float32(),
        "liked_item": IDS,
        "liked_genre": TEXTS,
        "item_id": pa.int64(),
        "genre": pa.string(),
        "genres": TEXTS,
        "year": pa.float32(),
        "clicked": pa.int64(),
    }
)

Row = dict[str, Any]


def read_csv(path: Path, *columns: str) -> pa.Table:
    try:
        options = pyarrow.csv.ConvertOptions(include_columns=columns)
        return pyarrow.csv.read_csv(path, convert_options=options)
    except (OSError, pa.ArrowException) as error:
        raise SystemExit(f"{path}: {error}") from None


def read_films(path: Path) -> dict[int, Row]:
    """Each film's ad columns. `genre` is the rarest of its genres, which says the most."""
    table = read_csv(path, "movieId", "title", "genres")
    years = pc.struct_field(pc.extract_regex(table["title"], r"\((?P<year>\d{4})\)\s*$"), "year")
    genres = pc.split_pattern(table["genres"], "|")
    tally = pc.list_flatten(genres).value_counts().to_pylist()
    films_of = {entry["values"]: entry["counts"] for entry in tally}
    return {
        film: {"item_id": film, "genre": min(tags, key=films_of.get), "genres": tags, "year": year}
        for film, tags, year in zip(
            table["movieId"].to_pylist(),
            genres.to_pylist(),
            years.cast(pa.float32()).to_pylist(),
            strict=True,
        )
    }


def requests(ratings: pa.Table, films: dict[int, Row]) -> Iterator[list[Row]]:
    """The rows of each request, oldest request first."""
    ratings = ratings.append_column("minute", pc.divide(ratings["timestamp"], REQUEST_SECONDS))
    grouped = ratings.group_by(["minute", "userId"], use_threads=False).aggregate(
        [("movieId", "list"), ("rating", "list")]
    )
    grouped = grouped.sort_by([("minute", "ascending"), ("userId", "ascending")])
    liked: dict[int, list[int]] = defaultdict(list)
    rated: dict[int, int] = defaultdict(int)
    groups = (group for batch in grouped.to_batches(10_000) for group in batch.to_pylist())
    for request_id, group in enumerate(groups):
        user = group["userId"]
        history = liked[user][-HISTORY:]
        request = {
            "request_id": request_id,
            "timestamp": group["minute"] * REQUEST_SECONDS,
            "user_id": user,
            "user_ratings_count": float(rated[user]),
            "user_like_rate": len(liked[user]) / rated[user] if rated[user] else None,
            "liked_item": history,
            "liked_genre": [films[film]["genre"] for film in history],
        }
        rows = [
            request | films[film] | {"clicked": int(rating >= LIKED)}
            for film, rating in zip(group["movieId_list"], group["rating_list"], strict=True)
        ]
        liked[user] += [row["item_id"] for row in rows if row["clicked"]]
        rated[user] += len(rows)
        yield rows


def files(log: Iterator[list[Row]], starts: dict[str, float]) -> Iterator[tuple[str, list[Row]]]:
    """Names and rows of the files. `starts` has the row at which each split begins."""
    rows: list[Row] = []
    split, part, done = "train", 0, 0
    for request in log:
        due = [name for name, start in starts.items() if done >= start][-1]
        if rows and (due != split or len(rows) >= ROWS_PER_FILE):
            yield f"{split}-{part:05d}", rows
            rows, part = [], part + 1 if due == split else 0
        split = due
        rows += request
        done += len(request)
    yield f"{split}-{part:05d}", rows


def write_parquet(rows: list[Row], stem: Path) -> None:
    pq.write_table(pa.Table.from_pylist(rows, SCHEMA), f"{stem}.parquet", row_group_size=5_000)


def write_tfrecord(rows: list[Row], stem: Path) -> None:
    import tensorflow as tf

    kinds = {pa.int64(): "int64_list", pa.float32(): "float_list", pa.string(): "bytes_list"}
    with tf.io.TFRecordWriter(f"{stem}.tfrecord.gz", "GZIP") as writer:
        for row in rows:
            example = tf.train.Example()
            for field in SCHEMA:
                if (cell := row[field.name]) is None:
                    continue
                kind = kinds[getattr(field.type, "value_type", field.type)]
                values = cell if isinstance(cell, list) else [cell]
                if kind == "bytes_list":
                    values = map(str.encode, values)
                getattr(example.features.feature[field.name], kind).value.extend(values)
            writer.write(example.SerializeToString(deterministic=True))


def main() -> None:
    writers = {"tfrecord": write_tfrecord, "parquet": write_parquet}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("source", type=Path, help="the folder with ratings.csv and movies.csv")
    parser.add_argument("output", type=Path, help="a new or empty folder for the log")
    parser.add_argument("--format", choices=writers, default="tfrecord")
    flags = parser.parse_args()
    if flags.output.exists() and any(flags.output.iterdir()):
        raise SystemExit(f"{flags.output} is not empty. Name a new folder for the log.")

    films = read_films(flags.source / "movies.csv")
    ratings = read_csv(flags.source / "ratings.csv", "userId", "movieId", "rating", "timestamp")
    if unknown := set(ratings["movieId"].unique().to_pylist()) - films.keys():
        raise SystemExit(f"ratings.csv names film {unknown.pop()}, which movies.csv lacks.")
    flags.output.mkdir(parents=True, exist_ok=True)
    starts = {"train": 0, "eval": len(ratings) * (1 - EVAL_SHARE)}
    for name, rows in files(requests(ratings, films), starts):
        writers[flags.format](rows, flags.output / name)
        print(f"{name}: {len(rows):,} rows")
    shutil.copyfile(Path(__file__).with_suffix(".yaml"), flags.output / "job.yaml")
    print(f"Next: python -m light.train {flags.output / 'job.yaml'} --output DIR")


if __name__ == "__main__":
    main()
