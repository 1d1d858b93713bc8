__version__: str
from . import data as data
from . import evaluate as evaluate
from . import gpu as gpu
from . import job as job
from . import models as models
from . import ops as ops
from . import predict as predict
from . import serve as serve
from . import train as train
from . import tune as tune
from . import workers as workers
from .acceleration import accelerate as accelerate
