"""What production served: its results online, and how it flatters the models offline."""
