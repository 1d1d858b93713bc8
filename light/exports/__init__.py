"""A model folder and the exports in it, as training and serving share them. No TensorFlow."""
