from .environment_check import check_environment as check_environment
from .outcomes import aoutcome_frequency as aoutcome_frequency
from .outcomes import outcome_frequency as outcome_frequency
from .scripted import ScriptedModel as ScriptedModel
from .strategy_check import check_strategy as check_strategy
