"""Training: the loop, its checkpoints, and the export."""

import lazy_loader

# Names load on first use, so that `light train --help` does not wait for TensorFlow.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
