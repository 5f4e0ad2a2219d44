"""What makes a log fit to evaluate on: rejected rows, the like index, checks and a profile."""
