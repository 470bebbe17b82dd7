"""The grid world: a person brings two of eight objects together, and an assistant works out which."""
