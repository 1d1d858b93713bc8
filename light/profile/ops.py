"""Asks TensorFlow which ops a step spends its time in, and where they were placed."""

import re
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.tsl.profiler.protobuf import xplane_pb2

_TABLE_OPS = re.compile(
    "LightLookup|LightMergeRows|LightUpdateRows|ResourceGather|ResourceSparseApply|ResourceScatter"
    "|LightPull|LightPush|LightBlock|Unique|SparseSegment"
)
# These move tensors, call other ops, wait, or run whenever Python collects its garbage.
_PLUMBING = re.compile(
    "_(?!Fused|Mkl)|Iterator|Horovod|Const$|NoOp|Identity|.*PartitionedCall|(Stateless)?If$"
    "|DestroyResource|Delete"
)


def table_share(work: Callable[[], object]) -> float:
    """The share of the time of `work`'s ops that goes to embedding tables."""
    times = _op_times(work)
    tables = sum(time for op, time in times.items() if _TABLE_OPS.match(op))
    return tables / max(sum(times.values()), 1)


def ops_on(device: str, work: Callable[[], object]) -> list[str]:
    """The types of the ops placed on `device`, in functions that `work` is the first to call."""
    context.enable_graph_collection()
    try:
        work()
        functions = context.export_run_metadata().function_graphs
    finally:
        context.disable_graph_collection()
    nodes = (node for each in functions for graph in each.partition_graphs for node in graph.node)
    return sorted({n.op for n in nodes if n.device.endswith(device) and not _PLUMBING.match(n.op)})


def _op_times(work: Callable[[], object]) -> Counter[str]:
    with tempfile.TemporaryDirectory() as folder:
        with tf.profiler.experimental.Profile(folder):
            work()
        [trace] = Path(folder).rglob("*.xplane.pb")
        planes = xplane_pb2.XSpace.FromString(trace.read_bytes()).planes
    # With a GPU the host's events only launch kernels.
    chosen = [plane for plane in planes if "GPU" in plane.name and plane.lines] or planes
    times: Counter[str] = Counter()
    for plane in chosen:
        for event in (event for line in plane.lines for event in line.events):
            if (op := _op_of(plane, event)) and not _PLUMBING.match(op):
                times[op] += event.duration_ps
    return times


def _op_of(plane: Any, event: Any) -> str | None:
    """An op's event is called "name:Type". A GPU kernel's has that in its statistic `tf_op`."""
    name = plane.event_metadata[event.metadata_id].name
    if "GPU" in plane.name:
        ops = [s for s in event.stats if plane.stat_metadata[s.metadata_id].name == "tf_op"]
        name = (ops[0].str_value or plane.stat_metadata[ops[0].ref_value].name) if ops else ""
        return name.rpartition(":")[2] or "Compiled"
    match = re.fullmatch(r"[\w./-]+:(\w+)", name)
    return match and match[1]
