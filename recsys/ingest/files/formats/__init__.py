"""One reader for each family of file formats. Each opens a file as `Part`s."""
