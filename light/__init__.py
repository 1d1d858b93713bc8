"""Fast input, training and serving for click models on TensorFlow."""

import lazy_loader

__version__ = "0.3.0"

# Subpackages load on first use, so that `--help` does not wait for TensorFlow.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
