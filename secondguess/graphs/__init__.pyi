from .cot import ChainOfThought as ChainOfThought
from .direct import Direct as Direct
from .mind import Mind as Mind
from .strategy import Strategy as Strategy
from .strategy import Thought as Thought
from .strategy import add_step as add_step
from .strategy import in_order as in_order
