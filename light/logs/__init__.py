"""A job's data: its batches, the checks and statistics of its log, scores and metrics."""
