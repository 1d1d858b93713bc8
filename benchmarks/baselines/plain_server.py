"""A plain gRPC server around a loaded export: `python -m benchmarks.baselines.plain_server DIR`.

The signature "rows" takes one row for each candidate, as a model that knows nothing of requests
does. Any other name calls that signature of the export.
"""

import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
import tensorflow as tf
from tensorflow_serving.apis import predict_pb2, prediction_service_pb2_grpc


class Servicer(prediction_service_pb2_grpc.PredictionServiceServicer):
    def __init__(self, export: str) -> None:
        self.model = tf.saved_model.load(export)
        self.calls = {**self.model.signatures, "rows": tf.function(self.rows)}

    def rows(self, **columns: tf.Tensor) -> dict[str, tf.Tensor]:
        hash_ids = self.model.signatures["hash"]
        ids = {
            name: tf.reshape(columns[name], [-1]) if spec.shape.rank else columns[name][0]
            for name, spec in hash_ids.structured_input_signature[1].items()
        }
        for name, buckets in hash_ids(**ids).items():
            shape = tf.shape(columns[name])
            columns[name] = (
                tf.reshape(buckets, shape) if buckets.shape.rank else tf.fill(shape, buckets)
            )
        batch = {
            name: tf.RaggedTensor.from_tensor(values) if values.shape.rank == 2 else values
            for name, values in columns.items()
        }
        rows = tf.shape(next(iter(columns.values())), tf.int64)[0]
        return {"score": self.model.score_batch(batch, tf.range(rows + 1))}

    def Predict(
        self, request: predict_pb2.PredictRequest, context: grpc.ServicerContext
    ) -> predict_pb2.PredictResponse:
        inputs = {name: tf.constant(tf.make_ndarray(p)) for name, p in request.inputs.items()}
        score = self.calls[request.model_spec.signature_name](**inputs)["score"]
        return predict_pb2.PredictResponse(outputs={"score": tf.make_tensor_proto(score.numpy())})


if __name__ == "__main__":
    server = grpc.server(ThreadPoolExecutor(4), options=[("grpc.max_receive_message_length", -1)])
    prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(
        Servicer(sys.argv[1]), server
    )
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(f"gRPC on 127.0.0.1:{port},", flush=True)
    server.wait_for_termination()
