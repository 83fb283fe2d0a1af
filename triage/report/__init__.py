"""Pages, tables and figures, made from a folder alone."""
