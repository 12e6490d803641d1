"""ABR's boosted trees, which are renewed one at a time on a window of labelled rows."""
