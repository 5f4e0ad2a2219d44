"""The three flows. The command line is in `commands`, and what they run on in `server`."""
