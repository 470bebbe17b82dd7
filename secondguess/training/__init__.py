"""Trains MindZero's proposers, with no labels. A product is a folder."""
