"""Experiments that train many models: ablation, tuning, learning curves and template induction."""
