"""Real servers in processes of their own, and the stock ways to call them."""

import json
import re
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import grpc
import numpy as np
import tensorflow as tf
from prometheus_client.parser import text_string_to_metric_families
from tensorflow_serving.apis import predict_pb2, prediction_service_pb2_grpc


class Server:
    """Starts at once, and is waited for at its first use."""

    def __init__(self, folder, *flags):
        command = [sys.executable, "-m", "light.serve", folder, "--port", "0", "--rest-port", "0"]
        command += ["--poll", "0.05", *map(str, flags)]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)

    def __enter__(self):
        line = self.process.stdout.readline()
        self.address, self.url = re.fullmatch(r"gRPC on (\S+), REST on (\S+)\n", line).groups()
        self.channel = grpc.insecure_channel(self.address)
        self.stub = prediction_service_pb2_grpc.PredictionServiceStub(self.channel)
        return self

    def __exit__(self, *_):
        self.channel.close()
        self.process.kill()
        self.process.communicate()

    def predict(self, signature, inputs, timeout=60, **spec):
        """The outputs, and the version that gave them."""
        response = self.stub.Predict(message(signature, inputs, **spec), timeout)
        outputs = {name: tf.make_ndarray(proto) for name, proto in response.outputs.items()}
        return outputs | {"version": response.model_spec.version.value}

    def curl(self, path, body=None, *flags):
        """The status, and the answer as JSON if it is that."""
        if isinstance(body, dict):
            body = json.dumps(body, default=lambda values: values.tolist()).encode()
        command = ["curl", "-s", "--noproxy", "*", "-w", "%{http_code}", *flags, self.url + path]
        command += [] if body is None else ["--data-binary", "@-"]
        answer = subprocess.run(command, input=body, capture_output=True).stdout.decode()
        return int(answer[-3:]), json.loads(answer[:-3]) if answer[0] == "{" else answer[:-3]

    def metric(self, name, **labels):
        return sum(
            sample.value
            for family in text_string_to_metric_families(self.curl("/metrics")[1])
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )


def message(signature, inputs, name="light", **spec):
    request = predict_pb2.PredictRequest(
        model_spec={"name": name, "signature_name": signature, **spec}
    )
    for key, values in inputs.items():
        request.inputs[key].CopyFrom(tf.make_tensor_proto(values))
    return request


def request(candidates=7, history=80, seed=0):
    """Inputs for `serving_default` of the model in conftest.py."""
    random = np.random.default_rng(seed)
    lengths = random.integers(4, size=candidates)
    return {
        "user": np.int64(random.integers(50)),
        "hour": np.float32(random.integers(24)),
        "item": random.integers(100, size=candidates).astype(str).astype(object),
        "price": random.random(candidates, np.float32),
        "tags": random.integers(9, size=lengths.sum()),
        "tags_lengths": lengths,
        "seen": random.integers(100, size=history).astype(str).astype(object),
        "dwell": random.random(history, np.float32),
        "organic": random.integers(100, size=5).astype(str).astype(object),
    }


def prepared(inputs, key="k"):
    return {"cache_key": key} | {name: inputs[name] for name in ("user", "seen", "dwell")}


def eventually(condition, seconds=120):
    give_up = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < give_up
        time.sleep(0.02)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def started(*servers):
    """Servers that load side by side."""
    try:
        yield [server.__enter__() for server in servers]
    finally:
        for server in servers:
            server.process.kill()
            server.process.communicate()
