"""Tables and sentences, one module per question."""
