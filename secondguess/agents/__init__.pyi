from .agent import Agent as Agent
from .conversation import Conversation as Conversation
from .human import Human as Human
from .team import Member as Member
from .team import Team as Team
