"""The step that a GPU takes, here on the CPU."""

from collections import defaultdict

import pytest
import tensorflow as tf
from tensorflow.python.framework.kernels import get_registered_kernels_for_op

from light import job as jobs
from light.logs import batching
from light.ops.compiled import rounded_up
from light.train.build import build_model, build_step
from light.train.feed import AcceleratorFeed, Feed
from light.train.stepper import Stepper
from tests.weights import all_weights, assert_close

ON_THE_CPU = AcceleratorFeed("/CPU:0")
CALLS = {"PartitionedCall", "StatefulPartitionedCall"}


def prepared(run, feed, kind="pcdf", optimizer="adagrad"):
    model = {"kind": kind, "category": "category", "hidden": [16, 8], "long": 100}
    job = jobs.load(run.output / "job.yaml", {"model": model, "train": {"optimizer": optimizer}})
    job.features["item_id"].buckets = 1009  # so that there are tables of both kinds
    specs = batching.training_specs(job)
    batches = batching.read(job, job.data.train, specs, batch_size=100, positions=True)
    return Stepper(
        job, build_step(job, build_model(job), form=(feed or Feed()).form), feed=feed
    ), batches


def trained(run, feed):
    stepper, batches = prepared(run, feed)
    return list(stepper.steps(batches.take(2))), all_weights(stepper.step)


def graph_of(stepper, batches):
    return stepper.advance.get_concrete_function(iter(stepper.feed.send(batches))).graph


def is_compiled(op):
    return (
        op.type in CALLS
        and op.graph._get_function(op.get_attr("f").name)
        .cached_definition.attr["_XlaMustCompile"]
        .b
    )


def has_gpu_kernel(op):
    def allows(constraint):
        given = op.node_def.attr[constraint.name]
        allowed = constraint.allowed_values.list
        if allowed.s:
            return given.s in allowed.s
        return set(given.list.type or [given.type]) <= set(allowed.type)

    return any(
        kernel.device_type in ("GPU", "DEFAULT") and all(map(allows, kernel.constraint))
        for kernel in get_registered_kernels_for_op(op.type).kernel
    )


def test_it_equals_the_fused_step(run):
    (fused, weights), (compiled, their_weights) = trained(run, None), trained(run, ON_THE_CPU)
    for one, other in zip(fused, compiled, strict=True):
        assert (one.rows, one.position) == (other.rows, other.position)
        assert one.loss == pytest.approx(other.loss, rel=1e-5)
    assert_close(weights, their_weights, rtol=1e-3, atol=2e-4)


def test_mixed_precision_comes_close(run):
    losses = []
    for feed in (None, AcceleratorFeed("/CPU:0", mixed_precision=True)):
        stepper, batches = prepared(run, feed, "coarse")
        losses.append([outcome.loss for outcome in stepper.steps(batches.take(10))])
        assert {variable.dtype for variable in stepper.step.optimizer.dense.values()} == {
            tf.float32
        }
    assert losses[0] != pytest.approx(losses[1], rel=1e-6)
    assert losses[0] == pytest.approx(losses[1], rel=5e-3)


@pytest.mark.skipif(not tf.test.is_built_with_cuda(), reason="this TensorFlow lists no GPU kernels")
@pytest.mark.parametrize(
    ("kind", "optimizer"),
    [("pcdf", "adagrad"), ("sim", "adam"), ("eta", "adagrad"), ("coarse", "adagrad")],
)
def test_every_op_but_the_hosts_two_has_a_gpu_kernel_for_its_types(run, kind, optimizer):
    ops = graph_of(*prepared(run, ON_THE_CPU, kind, optimizer)).get_operations()
    assert {op.type for op in ops if not has_gpu_kernel(op)} == {"LightPull", "LightPush"}
    calls = [op for op in ops if op.type in CALLS]
    assert calls
    assert all(map(is_compiled, calls))
    assert kind == "eta" or not [op for op in ops if "MatMul" in op.type]  # its hash is no layer


def test_xla_soon_stops_meeting_new_shapes(run):
    stepper, batches = prepared(run, ON_THE_CPU)
    shapes = defaultdict(list)

    def spying(function, **_):
        """Runs what XLA would without it, and notes the shapes, by the place of the call."""
        seen = shapes[len(shapes)]

        def spy(*inputs):
            tensors = [tensor for tensor in tf.nest.flatten(inputs) if tensor is not None]
            sizes = tf.concat([tf.shape(tensor) for tensor in tensors], 0)
            tf.numpy_function(lambda sizes: seen.append(tuple(sizes)), [sizes], [])
            return function(*inputs)

        return spy

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tf, "function", spying)
        steps = len(list(stepper.steps(batches.take(59))))
    assert {len(seen) for seen in shapes.values()} == {steps}
    assert max(len(set(seen)) for seen in shapes.values()) <= 4


def test_padding_adds_at_most_a_half():
    for size in [8, 9, 13, 100, 2047, 2048, 2049, 1_000_000]:
        assert size <= int(rounded_up(tf.constant(size))) <= 1.5 * size
