from .records import Episode as Episode
from .records import Turn as Turn
