"""Answers the body of a REST Predict call."""

from typing import Any

import pydantic_core

from light.serve import json_tensors
from light.serve.metrics import timed
from light.serve.model import Model
from light.serve.refusals import Deadline, invalid
from light.serve.service import Call
from light.serve.tensors import Tensors


def predict(model: Model, body: bytes, call: Call, deadline: Deadline) -> bytes:
    deadline.left()
    with timed("parse"):
        request = _parse(body)
    signature = model.signature(request.get("signature_name", ""))
    call.signature = signature.name

    def run(columns: dict[str, Any]) -> Tensors:
        with timed("decode"):
            inputs = signature.read(columns, json_tensors.from_json)
        return model.predict(signature, inputs, deadline)

    if "inputs" in request:
        outputs = run(json_tensors.by_name(request["inputs"], signature))
        with timed("encode"):
            return pydantic_core.to_json({"outputs": json_tensors.to_json(outputs)})

    instances = request["instances"]
    if not isinstance(instances, list) or not 0 < len(instances) <= model.layout.max_candidates:
        raise invalid(f'"instances" must be a list of 1 to {model.layout.max_candidates:,}.')
    instances = [json_tensors.by_name(instance, signature) for instance in instances]
    if json_tensors.are_candidates(instances, signature, model.layout):
        columns = json_tensors.columns_of(instances, signature, model.layout)
        predictions = json_tensors.rows_of(run(columns))
    else:
        predictions = [json_tensors.to_json(run(instance)) for instance in instances]
    return pydantic_core.to_json({"predictions": predictions})


def _parse(body: bytes) -> dict[str, Any]:
    try:
        request = pydantic_core.from_json(body, allow_inf_nan=True, cache_strings="keys")
    except ValueError as error:
        raise invalid(f"The body is not JSON: {error}.") from None
    if not isinstance(request, dict) or ("inputs" in request) == ("instances" in request):
        raise invalid('The body must be an object with either "inputs" or "instances".')
    if not isinstance(request.get("signature_name", ""), str):
        raise invalid('"signature_name" must be a string.')
    return request
