"""Classifying the next move of an order book's mid price: down, flat or up.

Only fitting a `DeepClassifier` loads TensorFlow.
"""

from tfstvae.orderbook.book import MOVES, moves, simulate_book, split
from tfstvae.orderbook.classifiers import DeepClassifier, ElasticNetClassifier, MajorityClass, load
from tfstvae.orderbook.evaluation import by_class, depth_table, learning_curves, roc_curves
from tfstvae.orderbook.plots import plot_learning_curves, plot_roc
from tfstvae.orderbook.readers import read_levels, read_lobster

__all__ = [
    "MOVES",
    "DeepClassifier",
    "ElasticNetClassifier",
    "MajorityClass",
    "by_class",
    "depth_table",
    "learning_curves",
    "load",
    "moves",
    "plot_learning_curves",
    "plot_roc",
    "read_levels",
    "read_lobster",
    "roc_curves",
    "simulate_book",
    "split",
]
