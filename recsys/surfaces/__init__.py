"""A surface is a place where lists are shown. Each one says which requests are made there."""
