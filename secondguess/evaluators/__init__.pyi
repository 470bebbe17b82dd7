from .backtrace.report import AuditReport as AuditReport
from .stored import load_episodes as load_episodes
from .stored import load_result as load_result
