"""Everything that studies a model: evaluation, explanations, experiments and help with labelling."""
