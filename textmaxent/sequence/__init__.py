"""Search over label sequences, on arrays only."""
