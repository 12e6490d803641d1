"""What did the user ask for? Composing, expanding and validating give a typed `Definition`."""
