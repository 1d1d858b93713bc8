from .online.run import follow as follow
from .run import train as train
from .simulator import simulate as simulate
