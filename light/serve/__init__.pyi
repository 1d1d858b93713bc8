from .client import Client as Client
from .client import Ranking as Ranking
