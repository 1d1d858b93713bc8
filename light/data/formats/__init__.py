"""The file formats, and how text in them is read. Imports no TensorFlow."""
