from .guess_average import GuessTheAverage as GuessTheAverage
from .task import Task as Task
