"""A command as data."""

from abc import abstractmethod

from secondguess.agents.catalogue import Models
from secondguess.core.results import Result
from secondguess.core.values import Frozen
from secondguess.evaluators.plan import Plan


class Job(Frozen):
    @abstractmethod
    def plan(self, models: Models, seed: int) -> Plan[Result]:
        """Read the files and check everything that can be checked without a call."""
