"""Rewriting our expressions for the other engines that we train on."""
