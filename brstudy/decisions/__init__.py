"""What a model's answers are used for, and the rules that turn a forecast into such an answer."""
