"""tf.data sources."""
