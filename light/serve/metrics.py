"""What the server reports to Prometheus."""

from functools import cache

from prometheus_client import Counter, Gauge, Histogram
from prometheus_client.context_managers import Timer

_SECONDS = [digit * 10.0**power for power in range(-4, 1) for digit in (1, 2, 5)]

REQUESTS = Counter("light_requests", "Predict calls.", ["protocol", "signature", "status"])
LATENCY = Histogram(
    "light_request_seconds", "Time to answer a Predict call.", ["signature"], buckets=_SECONDS
)
STAGES = Histogram("light_stage_seconds", "Time in each stage.", ["stage"], buckets=_SECONDS)
UNDER_WAY = Gauge("light_requests_under_way", "Predict calls admitted and not yet answered.")
CACHE_HITS = Counter("light_cache_hits", "Ranks that found their state.", ["source"])
CACHE_MISSES = Counter("light_cache_misses", "Ranks that computed their state.")
SKIPPED_PREPARES = Counter("light_skipped_prepares", "Prepares that met a full backlog.")
REDIS_FAULTS = Counter("light_redis_faults", "Failed calls to Redis, and garbage read from it.")
REPLICA_FAULTS = Counter("light_replica_faults", "Failed calls to a replica.", ["replica"])
VERSION = Gauge("light_model_version", "The version being served.")
FAILED_LOADS = Counter("light_failed_loads", "Tries to load a version that was broken.")

_stage = cache(STAGES.labels)


def timed(stage: str) -> Timer:
    """A context whose duration counts for this stage."""
    return _stage(stage).time()
