from .scoring import predict as predict
