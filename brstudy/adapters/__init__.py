"""BR and ABR in the interfaces of other libraries."""
