"""Pretrained encoders: finding one, and turning texts and tokens into vectors with it."""
