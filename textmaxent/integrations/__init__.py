"""What other libraries load: the spaCy component."""
