"""Writes the plan that core's reader follows. Imports no TensorFlow."""

import hashlib
from collections.abc import Sequence

from light._native import core
from light.data import fetch_threads, sharding
from light.data.formats.arrow_types import Wanted
from light.data.formats.cells import ListFormat
from light.data.options import Options
from light.data.source import Source
from light.data.specs import check_count
from light.data.stores import File
from light.errors import InputError

_LOCAL_BUFFER = 1 << 20  # stays in the processor's cache
_REMOTE_BUFFER = 16 << 20  # holds the largest request to a store
_MOST_REMOTE_BUFFERS = 8  # for each stream; it gets more than two only if its store stalls
_ANY_TYPE = ("ID", "NUMBER", "LABEL")


def make_plan(
    files: Sequence[File], columns: Sequence[core.Column] | None, batch_size: int, options: Options
) -> core.Plan:
    """With no `columns`, the plan yields serialized records. Fetch threads stand ready for it."""
    check_count("batch_size", batch_size, 1, 2**31 - 1)
    plan = core.Plan()
    if columns is None:
        if options.format not in (None, "tfrecord"):
            raise InputError("light.data.records reads TFRecord only. Use light.data.read.")
        source = Source(format="tfrecord", timeout=options.timeout)
        plan.source = core.Source.RECORDS
    else:
        key = [Wanted(options.group_by, "KEY")] if options.group_by else []
        source = Source.of(files, [*map(_wanted, columns), *key], options)
        plan.source = core.Source.EXAMPLES if source.format == "tfrecord" else core.Source.TABLES
        plan.columns, plan.only_examples = list(columns), True
        if plan.source == core.Source.TABLES:
            source.check_columns(files)

    plan.splits = [core.Split(file.url, file.size, index) for index, file in enumerate(files)]
    plan.fetch_options = source.model_dump_json()
    plan.fetch_shares = source.format == "parquet"
    plan.group_by = options.group_by or ""
    low, high = (int(edge * sharding.SCALE) for edge in map(float, options.subset))
    plan.subset_first, plan.subset_last = low, high - 1
    plan.batch_size, plan.drop_remainder = batch_size, options.drop_remainder
    plan.shuffle_buffer, plan.seed = options.shuffle_buffer, int(options.seed) % 2**64
    plan.passes = options.passes or 1
    plan.epochs = -1 if options.epochs is None else min(options.epochs * plan.passes, 2**62)
    plan.deterministic = options.deterministic
    local = all(file.url.startswith("/") for file in files)
    tuned = _LOCAL_BUFFER if local else _REMOTE_BUFFER
    plan.buffer_size = max(1, min(options.buffer_size or tuned, sum(file.size for file in files)))
    plan.buffers, plan.threads = options.buffers or 2, options.threads
    plan.most_buffers = plan.buffers if local or options.buffers else _MOST_REMOTE_BUFFERS
    plan.skip_corrupt, plan.max_record_size = options.on_corrupt == "skip", options.max_record_size
    take_shard(plan, *options.shard or (0, 1), options)
    if plan.source == core.Source.EXAMPLES:
        any_type = {column.name for column in plan.columns if column.value.name in _ANY_TYPE}
        plan.splits = [sharding.with_folders(split, any_type) for split in plan.splits]
    plan.start = options.start
    try:
        plan.check_start()
    except core.Error as error:
        raise InputError(str(error)) from None

    fetch_threads.start()
    return plan


def take_shard(plan: core.Plan, index: int, count: int, options: Options) -> None:
    """Leaves the plan one of `count` parts of its rows. A part can be divided again."""
    if options.passes:  # a shard that spans the log is chosen by hash
        plan.part, plan.parts = plan.part + index * plan.parts, plan.parts * count
    else:
        plan.splits = sharding.shard(plan.splits, index, count)
    plan.streams = max(1, min(options.cycle_length, len(plan.splits)))
    plan.order_id = _order_id(plan)


def _wanted(column: core.Column) -> Wanted:
    listed = column.layout == core.Layout.RAGGED or column.width > 1 or column.keep > 0
    value = "NUMBER" if column.lenient else column.value.name
    lists = ListFormat(column.separators, column.weighted)
    optional, verbatim, lenient = bool(column.fill), column.verbatim, column.lenient
    return Wanted(column.name, value, listed, column.sequence, optional, lists, verbatim, lenient)


def _order_id(plan: core.Plan) -> int:
    """Covers all that decides the order. A log that moved to another folder is the same log."""
    splits = [(s.url.rpartition("/")[2], s.size, s.first, s.last) for s in plan.splits]
    subset = plan.subset_first, plan.subset_last
    facts: tuple = splits, subset, plan.group_by, plan.shuffle_buffer, plan.seed, plan.streams
    if plan.passes * plan.parts > 1:
        facts += plan.passes, plan.part, plan.parts
    return int.from_bytes(hashlib.blake2b(ascii(facts).encode(), digest_size=8).digest())
