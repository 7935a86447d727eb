"""What is stored of an index, and the files that hold it."""
