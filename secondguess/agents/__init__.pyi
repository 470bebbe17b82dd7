from .agent import Agent as Agent
from .human import Human as Human
