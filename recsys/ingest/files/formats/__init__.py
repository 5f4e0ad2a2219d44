"""Each family of file formats has one reader here, which opens a file as `FilePart`s."""
