from .backtrace.in_game.report import GameAuditReport as GameAuditReport
from .backtrace.report import AuditReport as AuditReport
from .comparison import compare as compare
from .play import PlayResult as PlayResult
from .stored import load_episodes as load_episodes
from .stored import load_result as load_result
from .tournament.report import TournamentResult as TournamentResult
