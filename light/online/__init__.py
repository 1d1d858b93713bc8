"""Online learning: training on files as they arrive, and publishing what proves itself."""
