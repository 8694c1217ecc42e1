"""Splits raw text into tokens and sentences."""
