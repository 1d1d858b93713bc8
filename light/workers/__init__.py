"""The processes of one run: how they start, find each other and notice a loss.

Imports neither TensorFlow nor Horovod until a worker joins others.
"""

from light.workers.joining import join
from light.workers.launcher import launch
from light.workers.ranks import Placement, placement
from light.workers.team import Team

__all__ = ["Placement", "Team", "join", "launch", "placement"]
