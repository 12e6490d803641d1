"""Online classifiers: a plain library that knows nothing of studies or tracking."""
