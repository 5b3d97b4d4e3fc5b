"""References: the overhead pictures in which objects are found."""
