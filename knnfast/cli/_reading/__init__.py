"""A file of any format becomes a `Table` of text cells, so that all formats give one result."""
