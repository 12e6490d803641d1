"""Which of the user's columns an answer rests on."""
