"""Exports and their versions. `manifest`, `versions` and `warmup` import no TensorFlow."""
