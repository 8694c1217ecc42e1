"""Code that other libraries load, such as the spaCy pipeline component."""
