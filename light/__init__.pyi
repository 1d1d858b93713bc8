from . import data as data
from . import job as job
from . import models as models
from . import ops as ops
from . import predict as predict
from . import serve as serve
from . import train as train

__version__: str
