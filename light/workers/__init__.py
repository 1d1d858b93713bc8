"""The processes of one run: how they start, find each other and notice a loss.

Imports neither TensorFlow nor Horovod until a worker joins others.
"""

from light.workers.group import Group
from light.workers.joining import join
from light.workers.launcher import launch
from light.workers.ranks import Placement, placement

__all__ = ["Group", "Placement", "join", "launch", "placement"]
