"""TensorFlow ops."""
