"""Help with labelling: finding wrong labels, and choosing the texts to label next."""
