"""Deciding which networks to train, on which rows and with which settings."""
