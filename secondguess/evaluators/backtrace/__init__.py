"""Backtrace: did a skill change the decision, and does the agent's own account agree?"""
