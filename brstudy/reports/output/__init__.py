"""What is written for the reader: the page, the files beside it, and the terminal's summary."""
