from .environment_check import check_environment as check_environment
from .scripted import ScriptedModel as ScriptedModel
from .strategy_check import check_strategy as check_strategy
