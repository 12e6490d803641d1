# The row alone, as in the paper.
kind: none
