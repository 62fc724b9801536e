"""Choosing a tree's size and shrinkage on rows that did not grow it."""
