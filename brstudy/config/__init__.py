"""What did the user ask for? Compose, expand and validate, to a typed `Definition`."""
