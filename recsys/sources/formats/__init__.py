"""One reader for each family of file formats. Each gives the wanted columns as `Part`s."""
