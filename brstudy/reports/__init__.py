"""Tables, figures and pages, built from stored runs alone."""
