"""The prequential loop, and what is computed from its trace."""
